package held

import (
	"path"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/journal"
)

// A Write is stored as one file of the journal's lines, which is replaced atomically. docs/state.md has the format.

const formatVersion = "1"

// maxFields bounds the memory that a hostile file can take. It leaves room for later versions.
const maxFields = 100

func (w *Write) lines() []byte {
	var text strings.Builder
	add := func(head, value string) { text.WriteString(journal.FormatLine(head, value)) }
	addIf := func(isSet bool, head, value string) {
		if isSet {
			add(head, value)
		}
	}
	add("version", formatVersion)
	add("path", w.Path)
	add("mode", strconv.FormatUint(uint64(w.Mode), 8))
	add("base", w.Base)
	add("reason", w.Reason)
	add("run", w.Run)
	addIf(w.Checkout.Top != "", "top", w.Checkout.Top)
	addIf(w.Checkout.GitDir != "", "gitdir", w.Checkout.GitDir)
	addIf(w.IsConfig, "config", string(w.Config))
	addIf(w.IsRefused, "refused", "")
	addIf(w.IsGits, "gits", "")
	addIf(w.inIndex != Unstaged, "index", string(w.inIndex))
	addIf(w.wasListed, "listed", "")
	addIf(w.isGone, "gone", "")
	add("data", string(w.Data)) // last, so that a file which was cut short lacks it
	return []byte(text.String())
}

// Parse returns the write that a file holds, or nil if this version of Cordon can read none there.
func Parse(lines []byte) *Write {
	fields := map[string]string{}
	journal.EachLine(lines, func(head, text string) {
		if len(fields) < maxFields {
			fields[head] = text
		}
	})
	has := func(head string) bool {
		_, found := fields[head]
		return found
	}
	mode, err := strconv.ParseUint(fields["mode"], 8, 32)
	if err != nil || fields["version"] != formatVersion || !has("data") || !path.IsAbs(fields["path"]) {
		return nil
	}
	return &Write{
		Path:      fields["path"],
		File:      File{uint32(mode), []byte(fields["data"])},
		Base:      fields["base"],
		Config:    []byte(fields["config"]),
		IsConfig:  has("config"),
		Reason:    fields["reason"],
		IsRefused: has("refused"),
		Run:       fields["run"],
		Checkout:  Checkout{fields["top"], fields["gitdir"]},
		IsGits:    has("gits"),
		inIndex:   IndexState(fields["index"]),
		wasListed: has("listed"),
		isGone:    has("gone"),
	}
}
