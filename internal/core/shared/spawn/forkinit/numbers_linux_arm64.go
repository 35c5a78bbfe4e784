package forkinit

const sysMemfdCreate = 279
