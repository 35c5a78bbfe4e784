package hostfs

import "golang.org/x/sys/unix"

// O_PATH passes through folders that may be searched but not listed.
const searchFlags = unix.O_PATH | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
