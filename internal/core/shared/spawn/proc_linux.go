package spawn

import (
	"os"
	"strconv"
)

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
