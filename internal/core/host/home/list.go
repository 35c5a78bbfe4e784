package home

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// listed is an item as the list of what Cordon has put in a home has it.
type listed struct {
	kind         Kind
	digest, name string
}

// listFile is in the side folder. Its name has the format's version.
const listFile = "/items-v1"

// sortedList puts parents first.
func sortedList(list []listed) []listed {
	slices.SortFunc(list, func(a, b listed) int {
		return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.kind, b.kind), cmp.Compare(a.digest, b.digest))
	})
	return slices.Compact(list)
}

// readList returns what it can read. An item that it misses only stays in the home for good.
func readList(home string) []listed {
	const largest = 16 << 20
	data, _ := hostfs.ReadFile(SideDir(home)+listFile, largest)
	return parseList(string(data))
}

func parseList(text string) (list []listed) {
	for line := range strings.Lines(text) {
		kind, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		sum, quoted, _ := strings.Cut(rest, " ")
		if name, err := strconv.Unquote(quoted); err == nil && filepath.IsLocal(name) {
			list = append(list, listed{Kind(kind), sum, name})
		}
	}
	return list
}

func formatList(list []listed) (text []byte) {
	for _, l := range list {
		text = fmt.Appendf(text, "%s %s %q\n", l.kind, l.digest, l.name)
	}
	return text
}

// writeList does not wait for the disk, as that would take longer than the rest of the start.
func writeList(home string, list []listed) error {
	output, err := hostfs.OpenState(SideDir(home) + listFile)
	if err != nil {
		return err
	}
	defer output.Close()
	return output.Replace(formatList(list))
}
