name: equal
