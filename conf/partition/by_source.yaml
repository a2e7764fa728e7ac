# Each source in the sheet of dataset.labels is a site, so `sites` is not read.
name: by_source
sources: [] # those to use, in the order of the sites; empty is all, by name
