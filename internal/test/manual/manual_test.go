package manual

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const root = "../../.."

// read returns the project's files that have a suffix, by path.
func read(t *testing.T, suffix string) map[string]string {
	files := map[string]string{}
	err := filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "testdata", "node_modules"}, entry.Name()):
			return fs.SkipDir
		case strings.HasSuffix(name, suffix):
			data, err := os.ReadFile(name)
			files[name] = string(data)
			return err
		}
		return nil
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("no %s files: %v", suffix, err)
	}
	return files
}

var (
	linkPattern    = regexp.MustCompile(`\[([^\]]*)\]\(([^):#\s]*)(?:#([^)]*))?\)`)
	codeBlock      = regexp.MustCompile("(?s)```.*?```")
	headingPattern = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchors   = regexp.MustCompile(`[^a-z0-9 _-]`)
	functionName   = regexp.MustCompile("^`(?:(\\w+)\\.)?(\\w+)`$")
)

func hasHeading(page, anchor string) bool {
	for _, heading := range headingPattern.FindAllStringSubmatch(page, -1) {
		words := notInAnchors.ReplaceAllString(strings.ToLower(heading[1]), "")
		if strings.ReplaceAll(words, " ", "-") == anchor {
			return true
		}
	}
	return false
}

func declares(source, receiver, function string) bool {
	if receiver != "" {
		receiver = `\(\w+ \*?` + receiver + `\) `
	}
	return regexp.MustCompile(`(?m)^func ` + receiver + function + `\(`).MatchString(source)
}

// A link to a Go file whose text is `Name` or `Type.Name` must lead to that function.
func TestLinksLeadSomewhere(t *testing.T) {
	pages, sources := read(t, ".md"), read(t, ".go")
	for page, text := range pages {
		for _, link := range linkPattern.FindAllStringSubmatch(codeBlock.ReplaceAllString(text, ""), -1) {
			label, target, anchor := link[1], page, link[3]
			if link[2] != "" {
				target = filepath.Join(filepath.Dir(page), link[2])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if anchor != "" && !hasHeading(pages[target], anchor) {
				t.Errorf("%s: %s has no heading #%s", page, target, anchor)
			}
			name := functionName.FindStringSubmatch(label)
			if source, isGo := sources[target]; isGo && name != nil && !declares(source, name[1], name[2]) {
				t.Errorf("%s: %s does not declare %s", page, target, label)
			}
		}
	}
}

func TestCitedTestsExist(t *testing.T) {
	var tests strings.Builder
	for _, source := range read(t, "_test.go") {
		tests.WriteString(source)
	}
	cited := regexp.MustCompile(`\b(Test|Fuzz|Benchmark)[A-Z]\w+`)
	for page, text := range read(t, ".md") {
		for _, name := range cited.FindAllString(text, -1) {
			if !strings.Contains(tests.String(), "\nfunc "+name+"(") {
				t.Errorf("%s cites %s, which does not exist", page, name)
			}
		}
	}
}
