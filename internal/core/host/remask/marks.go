package remask

import (
	"cmp"

	"github.com/cordon/cordon/internal/core/shared/protect"
)

// marks is the cover of a sandbox whose guard opens every file. The plan's masks go by path.
type marks struct {
	fixed
	copies *copies
	// masks has the copy that each mark is a hard link to.
	masks map[string]string
}

func (m *marks) maskAt(name string) (string, error) {
	mask, err := m.fixed.maskAt(name)
	if err == nil && mask == "" {
		mask = m.masks[protect.CopyName(name)]
	}
	return mask, err
}

func (m *marks) put(name, mask string) error {
	mark := protect.CopyName(name)
	if mark == "" {
		_, err := regularFile(name)
		return cmp.Or(err, errOutOfReach)
	}
	file, err := m.copies.entry(mask)
	if err != nil {
		return err
	}
	// The rename leaves no moment without a mark.
	next := file.Sibling("next-mark")
	_ = next.Remove() // a rename onto the same file leaves it
	if err := file.LinkTo(next); err != nil {
		return err
	}
	m.masks[mark] = mask
	return next.MoveTo(file.Sibling(mark))
}

func (m *marks) remove(name string) error {
	mark := protect.CopyName(name)
	if m.masks[mark] == "" {
		return errOutOfReach
	}
	file, err := m.copies.entry(mark)
	if err != nil {
		return err
	}
	delete(m.masks, mark)
	return file.Remove()
}
