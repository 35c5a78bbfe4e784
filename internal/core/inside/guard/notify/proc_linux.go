package notify

import (
	"bytes"
	"strconv"

	"golang.org/x/sys/unix"
)

// ReadProc returns the start of one of a thread's files in /proc, or nil.
func ReadProc(tid int, name string) []byte {
	fd, err := unix.Open("/proc/"+strconv.Itoa(tid)+"/"+name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	data := make([]byte, 4096)
	size, _ := unix.Read(fd, data)
	return data[:max(size, 0)]
}

// ParentOf returns the number of a thread's parent process, or 0.
func ParentOf(tid int) int { return int(readStatus(tid).number("PPid", 10)) }

// status is the text of /proc/TID/status.
type status []byte

func readStatus(tid int) status { return ReadProc(tid, "status") }

func (s status) number(field string, base int) uint64 {
	_, rest, _ := bytes.Cut(s, []byte("\n"+field+":\t"))
	digits, _, _ := bytes.Cut(rest, []byte("\n"))
	value, _ := strconv.ParseUint(string(digits), base, 64)
	return value
}
