package trust

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/host/approvals"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/wordlist"
	"github.com/cordon/cordon/internal/feature/formats"
)

// File is a file that can make a tool run code.
type File struct {
	approvals.Version
	// Reason says which tool runs it, or which other file names it.
	Reason string
	// Content is the bytes that were hashed, or that the hashed part was taken from.
	// It is nil for a file over maxContent, and for a file outside the workspace.
	Content []byte
	// Earlier is the latest approval of its path, if Approved is false and there was one.
	Earlier  *approvals.Version
	Approved bool

	part part
	// text is what was hashed. If Content is nil, text is empty and note says why.
	text, note string
	// isSecret marks a .env file, or a link to one.
	isSecret bool
	// isRun is set if some command hands the file to a shell. It is then a script, whatever its name says.
	isRun bool
	// isStored is set if this very version is among the approvals.
	isStored bool
}

// State is "approved", "changed" or "new".
func (f *File) State() string {
	switch {
	case f.Approved:
		return "approved"
	case f.Earlier != nil:
		return "changed"
	}
	return "new"
}

// IsWhole reports whether every byte of Content was hashed.
func (f *File) IsWhole() bool { return f.part == whole }

// isBinary is false for a script with a NUL in it, which a shell runs all the same.
func (f *File) isBinary() bool {
	const textTypes = ".js .mjs .cjs .ts .py .rb .pl .php .json .jsonc .toml .md"
	isScript := f.isRun || f.isShellScript() || wordlist.Has(textTypes, path.Ext(f.Path))
	isProgram := f.Executable && bytes.HasPrefix(f.Content, []byte("\x7fELF"))
	return bytes.IndexByte(f.Content, 0) >= 0 && (!isScript || isProgram)
}

const (
	maxContent   = policy.MaxFileSize
	maxTotalSize = 1 << 30
)

// part says how much of a file an approval covers. The rest of such a file changes often, and runs nothing.
type part uint8

const (
	whole part = iota
	gitSettings
	packageScripts
	runConfigurations
)

// of returns the text to hash. If the file does not parse, that is all of it.
func (p part) of(content []byte) string {
	var text strings.Builder
	switch p {
	case gitSettings:
		settings, exact := gitconfig.ParseExact(content)
		if !exact {
			return string(content)
		}
		for _, s := range settings {
			if !s.IsHarmless() {
				fmt.Fprintf(&text, "%s = %s\n", s.Key, strings.NewReplacer(`\`, `\\`, "\n", `\n`).Replace(s.Value))
			}
		}
	case packageScripts:
		leaves, err := formats.Leaves("package.json", content)
		if err != nil {
			return string(content)
		}
		for _, leaf := range leaves {
			if slices.Contains([]string{"scripts", "lint-staged", "simple-git-hooks"}, leaf.Keys[0]) {
				fmt.Fprintf(&text, "%s = %q\n", strings.Join(leaf.Keys, "."), leaf.Values)
			}
		}
	case runConfigurations:
		for component := range strings.SplitSeq(string(content), "<component") {
			if !isViewState(component) {
				text.WriteString(strings.TrimPrefix(component, " "))
			}
		}
	case whole:
		return string(content)
	}
	return text.String()
}

// viewComponents are the components of JetBrains' workspace.xml that hold no command.
const viewComponents = `ChangeListManager TaskManager PropertiesComponent ProjectViewState ProjectId ProjectColorInfo
	Git.Settings Vcs.Log.Tabs.Properties VcsManagerConfiguration XDebuggerManager RecentsManager
	FileTemplateManagerImpl FileEditorManager SpellCheckerSettings SharedIndexes AutoImportSettings
	WindowStateProjectService HighlightingSettingsPerFile GitHubPullRequestSearchHistory GithubPullRequestsUISettings
	com.intellij.coverage.CoverageDataManagerImpl TypeScriptGeneratedFilesManager`

func isViewState(component string) bool {
	name, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(component), `name="`), `"`)
	return strings.HasPrefix(component, "<?xml") || wordlist.Has(viewComponents, name)
}

// read hashes a file, once, and adds it to the survey. It returns nil if the part to approve is empty.
func (v *survey) read(name, reason string, part part) *File {
	rel := v.rel(name)
	if file := v.files[rel]; v.err != nil || (file != nil && (file.part == part || file.part == whole)) {
		return file
	}
	if len(v.files) >= maxFiles {
		v.err = fmt.Errorf("more than %d files can make a tool run code, which is the limit; remove some from %s",
			maxFiles, path.Dir(name))
		return nil
	}
	place := v.resolver.Resolve(name)
	file := &File{Version: approvals.Version{Path: rel, Executable: place.IsProgram()}, Reason: reason, part: part}
	file.isSecret = paths.IsDotenv(path.Base(name)) || paths.IsDotenv(path.Base(place.Path))
	for _, link := range place.Links {
		file.Links += link.Target + "\n"
	}
	linksOut := !v.isInside(place.Path) && len(place.Links) > 0
	switch {
	case place.Mode.IsDir() && !linksOut:
		file.note = "a folder, whose files are listed under " + v.rel(place.Path)
	case !place.Exists && place.Barrier == "":
		file.note = "nothing is there"
	case linksOut:
		file.note = "it leads out of the workspace, to " + place.Path + ", which is not shown"
		if file.SHA256 = v.hashOutside(place); file.SHA256 == "" {
			file.note += " or hashed"
		}
	case place.Exists && !place.Mode.IsRegular():
		file.note = "not a regular file"
	default:
		err := hostfs.With(place.Path, false, func(entry hostfs.Entry) error { return v.hash(file, entry) })
		if err != nil && v.err == nil {
			v.err = fmt.Errorf("cannot read %s: %w", name, err)
		}
		if part != whole && file.Content != nil && file.text == "" {
			return nil
		}
	}
	v.files[rel] = file
	return file
}

// hash sets the file's SHA256, and its Content unless it is too large to hold.
func (v *survey) hash(file *File, entry hostfs.Entry) error {
	opened, err := entry.Open(unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer opened.Close()
	start, err := io.ReadAll(io.LimitReader(opened, maxContent+1))
	v.size += int64(len(start))
	if err != nil {
		return err
	}
	if len(start) <= maxContent && v.size <= maxTotalSize {
		file.Content = start
		file.text = file.part.of(start)
		file.SHA256 = approvals.Digest([]byte(file.text))
		return nil
	}
	info, _ := entry.Stat()
	v.size += info.Size - int64(len(start))
	if v.size > maxTotalSize {
		return fmt.Errorf("with it, the files to approve are over the limit of %d GiB", maxTotalSize>>30)
	}
	sum := sha256.New()
	_, err = io.Copy(sum, io.MultiReader(bytes.NewReader(start), io.LimitReader(opened, maxTotalSize)))
	file.SHA256 = hex.EncodeToString(sum.Sum(nil))
	file.note = fmt.Sprintf("%d bytes: too many to show, or to search for the scripts that it names", info.Size)
	return err
}

// hashOutside hashes the target of a link that leaves the workspace. It returns "" if the target is too large, or
// belongs to the kernel.
func (v *survey) hashOutside(place hostfs.Place) string {
	const maxEntries = 1000
	holds := func(dir string) bool { return paths.Within(place.Path, dir) }
	if place.Path == "/" || slices.ContainsFunc([]string{"/proc", "/sys", "/dev"}, holds) {
		return ""
	}
	if place.Mode.IsDir() {
		sum, _, _ := v.hashTree(place.Path, maxEntries)
		return sum
	}
	data, err := hostfs.ReadFile(place.Path, maxContent)
	if err != nil {
		return ""
	}
	return approvals.Digest(data)
}

// hashTree returns one hash of the names, contents and link targets beneath a folder.
func (v *survey) hashTree(dir string, maxEntries int) (sum string, entries int, err error) {
	var lines []string
	err = hostfs.With(dir, false, func(top hostfs.Entry) error {
		return top.Descend("", func(entry hostfs.Entry, name string, kind uint32) (err error) {
			var file File
			switch {
			case len(lines) == maxEntries:
				err = fmt.Errorf("it holds over %d files and folders, which is the limit", maxEntries)
			case kind == unix.S_IFREG:
				err = v.hash(&file, entry)
			case kind == unix.S_IFLNK:
				file.Links, err = entry.Readlink()
			}
			lines = append(lines, fmt.Sprintf("%q %q %s\n", name, file.Links, file.SHA256))
			return err
		})
	})
	if err != nil {
		return "", 0, err
	}
	slices.Sort(lines)
	return approvals.Digest([]byte(strings.Join(lines, ""))), len(lines), nil
}

// addPackages adds a folder of installed packages as if it were one file.
func (v *survey) addPackages(dir, reason string) {
	const maxEntries = 1_000_000
	sum, entries, err := v.hashTree(dir, maxEntries)
	if err != nil {
		v.err = fmt.Errorf("cannot read %s: %w", dir, err)
	}
	version := approvals.Version{Path: v.rel(dir), SHA256: sum}
	note := fmt.Sprintf("installed packages, %d files and folders", entries)
	v.files[version.Path] = &File{Version: version, Reason: reason, note: note}
}
