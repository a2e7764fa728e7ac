name: dirichlet_equal
alpha: 0.1
