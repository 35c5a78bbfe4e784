package sweep

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/feature/landing"
)

// The sweep's folder has two files of the journal's lines, each written atomically. A line's fields are joined by NULs.
const (
	baselineFile = "baseline"
	// takenFile has the versions that are taken off the host to be judged.
	takenFile     = "taken"
	formatVersion = "1"
)

type lineWriter struct{ strings.Builder }

func newLines() *lineWriter {
	lines := new(lineWriter)
	lines.add("version", formatVersion)
	return lines
}

func (w *lineWriter) add(head string, fields ...string) {
	w.WriteString(journal.FormatLine(head, strings.Join(fields, "\x00")))
}

func (w *lineWriter) addVersions(versions map[string]landing.Version) *lineWriter {
	for name, v := range versions {
		w.add("file", name, fmt.Sprintf("%o %d", v.Mode, v.Modified), string(v.Data))
	}
	return w
}

// tables returns the maps of strings, by the head of their lines.
func (b *baseline) tables() map[string]map[string]string {
	return map[string]map[string]string{
		"shielded": b.shielded, "copy": b.copies, "gitdir": b.gitDirs, "index": b.indexes,
		"open": b.open, "head": b.heads,
	}
}

func (b *baseline) lines() *lineWriter {
	lines := newLines()
	lines.add("started", strconv.FormatInt(b.started, 10))
	lines.add("byname", strconv.FormatBool(b.isByName))
	for _, rule := range b.planRules {
		lines.add("rule", rule.Kind.String(), rule.Path, rule.Glob, rule.Text)
	}
	for head, table := range b.tables() {
		for name, value := range table {
			lines.add(head, name, value)
		}
	}
	for _, note := range b.gitNotes {
		lines.add("sequencer", note)
	}
	return lines.addVersions(b.files)
}

func (s *sweep) store(name string, lines *lineWriter) error {
	if s.dir == "" {
		return nil
	}
	return journal.ReplaceLines(s.dir+"/"+name, []byte(lines.String()))
}

func loadBaseline(dir string) (*baseline, error) { return load(dir + "/" + baselineFile) }

// load reads either file. The taken versions are the baseline's files.
func load(name string) (*baseline, error) {
	if hostfs.Lstat(name).Mode == 0 {
		return nil, os.ErrNotExist
	}
	b, version := newBaseline(nil), ""
	tables := b.tables()
	err := journal.ReadLines(name, func(head, text string) {
		first, rest, _ := strings.Cut(text, "\x00")
		switch head {
		case "version":
			version = text
		case "started":
			b.started, _ = strconv.ParseInt(text, 10, 64)
		case "byname":
			b.isByName = text == "true"
		case "sequencer":
			b.gitNotes = append(b.gitNotes, text)
		case "rule":
			if fields := strings.SplitN(rest, "\x00", 3); len(fields) == 3 {
				rule := link.Rule{Kind: link.RuleKindNamed(first), Path: fields[0], Glob: fields[1], Text: fields[2]}
				b.planRules = append(b.planRules, rule)
			}
		case "file":
			status, data, _ := strings.Cut(rest, "\x00")
			var v landing.Version
			_, _ = fmt.Sscanf(status, "%o %d", &v.Mode, &v.Modified)
			v.Data = []byte(data)
			b.files[first] = v
		default:
			if table := tables[head]; table != nil {
				table[first] = rest
			}
		}
	})
	if err == nil && version != formatVersion {
		err = errors.New("another version of Cordon has stored " + name)
	}
	if err != nil {
		return nil, err
	}
	return b, nil
}

// baselineOfEarlierRelease reads the notes that a pending file had before there were baselines.
func baselineOfEarlierRelease(pending journal.Pending) *baseline {
	b := newBaseline(pending.Rules)
	b.started = 1<<63 - 1 // it is not known which files the run has touched
	for _, note := range pending.Kept {
		name, rest, isNote := strings.Cut(note, "\x00")
		was, isFile := strings.CutPrefix(rest, "was ")
		identity, config, _ := strings.Cut(was, " ")
		switch {
		case isFile:
			b.shielded[name] = identity
		case !isNote && b.shielded[name] == "":
			b.shielded[name] = hostfs.Identity(name)
		}
		if isFile && config != "" {
			v := landing.Version{}
			v.Mode, v.Data = landing.ProtectedMode(0o600), []byte(config)
			b.files[name] = v
		}
		for _, dir := range []string{name, path.Dir(name)} {
			b.gitDirs[dir] = hostfs.Identity(dir) // what is no git directory is never looked up
		}
	}
	return b
}

// moveListed finishes the quarantine that the guard of an earlier release had planned.
func (s *sweep) moveListed(pending journal.Pending) {
	verdict := fixed("it was left by run " + s.run.ID + ", which was killed")
	for _, name := range pending.Held {
		if to, isMoved := pending.Moved[name]; !isMoved {
			s.moveAside(name, name, verdict)
		} else if to != "" {
			s.refuse(name, verdict, to)
		}
	}
}
