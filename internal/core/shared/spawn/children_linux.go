package spawn

import (
	"os"
	"strconv"
)

// Children lists those of a process, which for a subreaper include every orphan.
func Children(pid int) (pids []int) {
	dir := "/proc/" + strconv.Itoa(pid) + "/task/"
	threads, _ := os.ReadDir(dir)
	for _, thread := range threads {
		list, _ := os.ReadFile(dir + thread.Name() + "/children")
		child := 0
		for _, c := range list { // a space follows each number
			if c != ' ' {
				child = 10*child + int(c-'0')
			} else {
				pids, child = append(pids, child), 0
			}
		}
	}
	return pids
}

// Descendants lists all that are under this process. It is no snapshot.
func Descendants() []int {
	pids := Children(os.Getpid())
	for i := 0; i < len(pids); i++ {
		pids = append(pids, Children(pids[i])...)
	}
	return pids
}
