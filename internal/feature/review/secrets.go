package review

import (
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/disguise"
	"github.com/cordon/cordon/internal/feature/trust"
)

// A command sees a credential file with placeholders, so that is what it writes, and what is held. The real values are
// put back when the write is applied.

// secrets is zero unless the host's file has some.
type secrets struct {
	// shown is what a command sees of the host's file.
	shown []byte
	names []string
	// restored is the held version with the real values, and lost names those that it lacks.
	restored []byte
	lost     []string
}

func (item *Item) findSecrets() {
	format := paths.CredentialFormat(item.Path)
	if format != paths.NoFormat && item.Host.Exists() && !item.Host.IsLink() {
		item.secrets.shown, item.secrets.names = disguise.Files{}.Disguise(format, item.Host.Data, nil)
	}
}

// restoreSecrets follows findSecrets. It reports whether it has set restored.
func (item *Item) restoreSecrets(written []byte) bool {
	s := &item.secrets
	switch {
	case len(s.names) == 0:
		return false
	case !item.Exists() || item.IsLink():
		s.lost = s.names
		return false
	}
	restored, lost := disguise.Restore(paths.CredentialFormat(item.Path), item.Host.Data, written, nil)
	s.restored, s.lost = append([]byte{}, restored...), lost
	return true
}

// isBaseAsShown reports whether the host's file has changed in nothing that the command could see.
func (item *Item) isBaseAsShown() bool {
	return len(item.secrets.names) > 0 && item.Base == held.File{Mode: unix.S_IFREG, Data: item.secrets.shown}.Digest()
}

// baseOfChanges returns the host's file as a command sees it.
func (item *Item) baseOfChanges() []byte {
	if len(item.secrets.names) > 0 {
		return item.secrets.shown
	}
	return item.Host.Data
}

func (item *Item) describeLoss() string {
	return "it lacks your value of " + printable.Short(strings.Join(item.secrets.lost, ", "), 200)
}

// maskTokens hides the well-known kinds of token, and nothing else.
func maskTokens(text string) string {
	if masked, isText := trust.Masked("", []byte(text)); isText {
		return masked
	}
	return text
}

// loginMasker hides a git config's secrets where they are the login of a URL. A command that was granted the real file
// writes those as they are. Nothing else is replaced, as an earlier command may have planted its code as a "secret".
func loginMasker(config []byte) *strings.Replacer {
	_, hidden := disguise.File(paths.GitConfigFormat, config, nil)
	var swaps []string
	for _, setting := range hidden {
		if value := setting.Value; printable.ShellWord(value) == value {
			swaps = append(swaps, ":"+value+"@", ":[hidden]@", "://"+value+"@", "://[hidden]@")
		}
	}
	return strings.NewReplacer(swaps...)
}

func isDotenv(name string) bool {
	return paths.IsDotenv(path.Base(name)) && paths.CredentialFormat(name) == paths.DotenvFormat
}

// maskedDotenv returns a held dotenv file with placeholders for its secrets. A line that could run code gets no
// placeholder: it is shown, or it is marked as such.
func (item *Item) maskedDotenv() string {
	disguised, _ := disguise.File(paths.DotenvFormat, item.Data, nil)
	isShown, byName := map[string]bool{}, map[string][]string{}
	for _, line := range splitLines(string(item.baseOfChanges())) {
		isShown[line] = true
	}
	for _, line := range splitLines(string(disguised)) {
		name, _, _ := strings.Cut(line, "=")
		isShown[line], byName[name] = true, append(byName[name], line)
	}
	var out strings.Builder
	for line := range strings.Lines(string(item.Data)) {
		if isShown[strings.TrimSuffix(line, "\n")] {
			out.WriteString(line)
			continue
		}
		name, _, _ := strings.Cut(line, "=")
		masked, _ := trust.Masked(item.Path, []byte(line))
		if strings.HasSuffix(masked, "=[hidden]\n") && len(byName[name]) == 1 {
			masked = byName[name][0] + "\n"
		}
		out.WriteString(masked)
	}
	return maskTokens(out.String())
}
