// Package disguise makes the copy of a credential file that a command sees, with placeholders for its secrets. It also
// puts the real values back into what the command writes there.
package disguise

import (
	"bytes"
	"regexp"

	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/feature/secret"
)

// Setting is a secret, and the name that it has in its file.
type Setting struct{ Name, Value string }

// StandIn may give the value to show for a key, such as the placeholder of one of the run's credentials. It may be nil.
type StandIn = func(key, value string) (shown string, found bool)

// File returns what a command sees of a file, and the secrets that it leaves out.
func File(format paths.Format, real []byte, standIn StandIn) (shown []byte, hidden []Setting) {
	if standIn == nil {
		standIn = func(string, string) (string, bool) { return "", false }
	}
	if format == paths.GitConfigFormat {
		token := regexp.MustCompile(`ghp_\w+`)
		for _, value := range token.FindAll(real, -1) {
			hidden = append(hidden, Setting{"token", string(value)})
		}
		return token.ReplaceAll(real, []byte("cordon-placeholder")), hidden
	}
	text, settings := secret.Disguise(string(real), standIn)
	for _, s := range settings {
		hidden = append(hidden, Setting(s))
	}
	return []byte(text), hidden
}

// Restore returns what a command has written in place of a file's copy, with the real values where it has left their
// placeholders. lost names the secrets that the result lacks.
func Restore(format paths.Format, real, written []byte, standIn StandIn) (restored []byte, lost []string) {
	shown, hidden := File(format, real, standIn)
	shownLines, realLines := bytes.Split(shown, []byte("\n")), bytes.Split(real, []byte("\n"))
	for i, line := range shownLines {
		if i < len(realLines) && !bytes.Equal(line, realLines[i]) {
			written = bytes.Replace(written, line, realLines[i], 1)
		}
	}
	for _, s := range hidden {
		if !bytes.Contains(written, []byte(s.Value)) {
			lost = append(lost, s.Name)
		}
	}
	return written, lost
}

// Files implements layout.Disguiser.
type Files struct{}

// Disguise is File, without the values of the secrets.
func (Files) Disguise(format paths.Format, real []byte, standIn StandIn) (shown []byte, names []string) {
	shown, hidden := File(format, real, standIn)
	for _, setting := range hidden {
		names = append(names, setting.Name)
	}
	return shown, names
}

// Restore is the function of that name.
func (Files) Restore(format paths.Format, real, written []byte, standIn StandIn) ([]byte, []string) {
	return Restore(format, real, written, standIn)
}
