from frugalfed.cli.main import main

raise SystemExit(main())
