package spawn

import (
	"os"
	"strconv"
)

// Children lists the children of a process. For a subreaper, they include every orphan.
func Children(pid int) (pids []int) {
	dir := "/proc/" + strconv.Itoa(pid) + "/task/"
	for _, thread := range NumberedEntries(dir) {
		list, _ := os.ReadFile(dir + strconv.Itoa(thread) + "/children") //nolint:forbidigo // in /proc
		// This package cannot import strings, so it parses by hand. A space follows each number.
		child := 0
		for _, c := range list {
			if c == ' ' {
				pids = append(pids, child)
				child = 0
			} else {
				child = 10*child + int(c-'0')
			}
		}
	}
	return pids
}

// Descendants lists every process under this one. Processes may come and go while it reads.
func Descendants() []int {
	pids := Children(os.Getpid())
	for i := 0; i < len(pids); i++ {
		pids = append(pids, Children(pids[i])...)
	}
	return pids
}

// NumberedEntries returns the names in a folder of /proc that are numbers: processes, threads or descriptors.
func NumberedEntries(dir string) []int {
	folder, err := os.Open(dir) //nolint:forbidigo // in /proc
	if err != nil {
		return nil
	}
	defer folder.Close()
	names, _ := folder.Readdirnames(0)
	var numbers []int
	for _, name := range names {
		if number, err := strconv.Atoi(name); err == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers
}
