"""How the server adds up the sites' replies: plain, masked or noised."""
