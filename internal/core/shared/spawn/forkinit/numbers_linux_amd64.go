package forkinit

const sysMemfdCreate = 319
