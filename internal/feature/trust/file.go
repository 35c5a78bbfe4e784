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
	"github.com/cordon/cordon/internal/feature/formats"
)

// File is one that can make a tool run code.
type File struct {
	approvals.Version
	Reason string
	// Content is the bytes that were hashed, or that the hashed part was taken from.
	// It is nil for a file over maxKept, and for one outside the workspace.
	Content []byte
	// Earlier is the latest approval of its path, if Approved is false and there was one.
	Earlier  *approvals.Version
	Approved bool

	part part
	// text is what was hashed, if Content is there. note says why it is not.
	text, note string
	isSecret   bool
	// isRun is set once a command is seen to hand it to an interpreter, whatever its name says.
	isRun bool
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
	isScript := f.isRun || f.isShellScript() || among(".js .mjs .cjs .ts .py .rb .pl .php .json .jsonc .toml .md", path.Ext(f.Path))
	return bytes.IndexByte(f.Content, 0) >= 0 && (!isScript || (f.Executable && bytes.HasPrefix(f.Content, []byte("\x7fELF"))))
}

const (
	maxKept  = policy.MaxFileSize
	maxTotal = 1 << 30
)

// part says how much of a file counts. The rest changes all day and runs nothing.
type part uint8

const (
	whole part = iota
	gitSettings
	packageScripts
	runConfigurations
)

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

// isViewState is false for the parts of JetBrains' workspace.xml that hold commands.
func isViewState(component string) bool {
	name, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(component), `name="`), `"`)
	return strings.HasPrefix(component, "<?xml") || slices.Contains(strings.Fields(`ChangeListManager TaskManager PropertiesComponent ProjectViewState ProjectId
		ProjectColorInfo Git.Settings Vcs.Log.Tabs.Properties VcsManagerConfiguration XDebuggerManager RecentsManager FileTemplateManagerImpl FileEditorManager
		SpellCheckerSettings SharedIndexes AutoImportSettings WindowStateProjectService HighlightingSettingsPerFile GitHubPullRequestSearchHistory
		GithubPullRequestsUISettings com.intellij.coverage.CoverageDataManagerImpl TypeScriptGeneratedFilesManager`), name)
}

// read hashes a file once. It returns nil for one that has nothing that counts.
func (v *survey) read(name, reason string, part part) *File {
	rel := v.rel(name)
	if file := v.files[rel]; v.err != nil || (file != nil && (file.part == part || file.part == whole)) {
		return file
	} else if len(v.files) >= maxFiles {
		v.err = fmt.Errorf("more than %d files can make a tool run code, which is the limit; remove some from %s", maxFiles, path.Dir(name))
		return nil
	}
	place := v.paths.Resolve(name)
	file := &File{Version: approvals.Version{Path: rel, Executable: place.IsProgram()}, Reason: reason, part: part}
	file.isSecret = paths.IsDotenv(path.Base(name)) || paths.IsDotenv(path.Base(place.Path))
	for _, link := range place.Links {
		file.Links += link.Target + "\n"
	}
	switch isOwn := v.isOwn(place.Path) || len(place.Links) == 0; {
	case place.Mode.IsDir() && isOwn:
		file.note = "a folder, whose files are listed under " + v.rel(place.Path)
	case !place.Exists && place.Barrier == "":
		file.note = "nothing is there"
	case !isOwn:
		file.note = "it leads out of the workspace, to " + place.Path + ", which is not shown"
		if file.SHA256 = v.hashOutside(place); file.SHA256 == "" {
			file.note += " or hashed"
		}
	case place.Exists && !place.Mode.IsRegular():
		file.note = "not a regular file"
	default:
		if err := hostfs.With(place.Path, false, func(entry hostfs.Entry) error { return v.hash(file, entry) }); err != nil && v.err == nil {
			v.err = fmt.Errorf("cannot read %s: %w", name, err)
		}
		if part != whole && file.Content != nil && file.text == "" {
			return nil
		}
	}
	v.files[rel] = file
	return file
}

func (v *survey) hash(file *File, entry hostfs.Entry) error {
	opened, err := entry.Open(unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer opened.Close()
	start, err := io.ReadAll(io.LimitReader(opened, maxKept+1))
	if v.size += int64(len(start)); err == nil && len(start) <= maxKept && v.size <= maxTotal {
		file.Content, file.text = start, file.part.of(start)
		file.SHA256 = approvals.Digest([]byte(file.text))
		return nil
	} else if err != nil {
		return err
	}
	info, _ := entry.Stat()
	if v.size += info.Size - int64(len(start)); v.size > maxTotal {
		return fmt.Errorf("with it, the files to approve are over the limit of %d GiB", maxTotal>>30)
	}
	sum := sha256.New()
	_, err = io.Copy(sum, io.MultiReader(bytes.NewReader(start), io.LimitReader(opened, maxTotal)))
	file.SHA256, file.note = hex.EncodeToString(sum.Sum(nil)), fmt.Sprintf("%d bytes: too many to show, or to search for the scripts that it names", info.Size)
	return err
}

// hashOutside returns "" for what is too large, or is the kernel's.
func (v *survey) hashOutside(place hostfs.Place) string {
	const mostEntries = 1000
	if slices.ContainsFunc([]string{"/proc", "/sys", "/dev"}, func(dir string) bool { return paths.Within(place.Path, dir) || place.Path == "/" }) {
		return ""
	} else if place.Mode.IsDir() {
		sum, _, _ := v.hashTree(place.Path, mostEntries)
		return sum
	} else if data, err := hostfs.ReadFile(place.Path, maxKept); err == nil {
		return approvals.Digest(data)
	}
	return ""
}

func (v *survey) hashTree(dir string, mostEntries int) (sum string, entries int, err error) {
	var lines []string
	err = hostfs.With(dir, false, func(top hostfs.Entry) error {
		return top.Descend("", func(entry hostfs.Entry, name string, kind uint32) (err error) {
			var file File
			switch {
			case len(lines) == mostEntries:
				err = fmt.Errorf("it holds over %d files and folders, which is the limit", mostEntries)
			case kind == unix.S_IFREG:
				err = v.hash(&file, entry)
			case kind == unix.S_IFLNK:
				file.Links, err = entry.Readlink()
			}
			lines = append(lines, fmt.Sprintf("%q %q %s\n", name, file.Links, file.SHA256))
			return err
		})
	})
	if slices.Sort(lines); err != nil {
		return "", 0, err
	}
	return approvals.Digest([]byte(strings.Join(lines, ""))), len(lines), nil
}

// addPackages takes installed packages as one file.
func (v *survey) addPackages(dir, reason string) {
	const mostEntries = 1_000_000
	sum, entries, err := v.hashTree(dir, mostEntries)
	if err != nil {
		v.err = fmt.Errorf("cannot read %s: %w", dir, err)
	}
	version := approvals.Version{Path: v.rel(dir), SHA256: sum}
	v.files[version.Path] = &File{Version: version, Reason: reason, note: fmt.Sprintf("installed packages, %d files and folders", entries)}
}
