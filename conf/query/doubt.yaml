name: doubt
