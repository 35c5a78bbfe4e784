package compat

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"github.com/zalando/go-keyring"

	"github.com/cordon/cordon/internal/backend/microvm/vmimage"
	"github.com/cordon/cordon/internal/feature/secret"
	"github.com/cordon/cordon/internal/test/testenv"
)

const (
	scriptsDir = "internal/test/e2e/testdata/stored/"
	stateDir   = "home/.local/state/cordon/"
)

// samples returns each file that TestStored's scripts carry, by "SCRIPT FILE". A script's commands and its tools may
// change.
func samples(t *testing.T) map[string][]byte {
	files := map[string][]byte{}
	scripts, _ := filepath.Glob(top + "/" + scriptsDir + "*.txt")
	for _, script := range scripts {
		for _, file := range txtar.Parse([]byte(read(t, scriptsDir+path.Base(script)))).Files {
			if !strings.HasPrefix(file.Name, "tools/") {
				files[path.Base(script)+" "+file.Name] = file.Data
			}
		}
	}
	return files
}

// rows returns the two cells of each row under a heading.
func rows(t *testing.T, page, heading string) (cells [][]string) {
	_, section, _ := strings.Cut(read(t, page), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, row := range regexp.MustCompile(`(?m)^\| (.+?) \| (.+) \|$`).FindAllStringSubmatch(section, -1) {
		cells = append(cells, row[1:])
	}
	if len(cells) < 2 {
		t.Fatalf("%s has no table under %q", page, heading)
	}
	return cells[1:]
}

// TestPromisedSamples keeps a sample from being made to fit the code.
func TestPromisedSamples(t *testing.T) {
	var facts []string
	files := samples(t)
	for _, row := range rows(t, "docs/compatibility.md", "Stored formats") {
		link := regexp.MustCompile(`\]\(\.\./(.+?)\)`).FindStringSubmatch(row[1])
		if link == nil {
			t.Errorf("%s has no sample", row[0])
			continue
		}
		text := read(t, link[1])
		if !strings.HasPrefix(link[1], scriptsDir) {
			files[path.Base(link[1])] = []byte(text)
		}
	}
	for name, data := range files {
		sum := sha256.Sum256(data)
		facts = append(facts, fmt.Sprintf("%s: %x", name, sum[:8]))
	}
	// Only a boot opens these.
	for _, name := range []string{vmimage.Kernel, vmimage.Modules, vmimage.Root, vmimage.Blank} {
		facts = append(facts, "a microVM's image: has "+name)
	}
	Check(t, "samples", facts)
}

func TestAllStoredStateHasASample(t *testing.T) {
	names := slices.Collect(maps.Keys(samples(t)))
	var listed []string
	for _, row := range rows(t, "docs/state.md", "Files") {
		paths := strings.Split(strings.ReplaceAll(row[0], "`", ""), ", ")
		folder := regexp.MustCompile(`^[^/]+/v\d+`).FindString(paths[0])
		// These may be dropped at any time.
		listed = append(listed, folder)
		if regexp.MustCompile(`^(a|wazero's) cache |^one run's own files`).MatchString(row[1]) {
			continue
		}
		for _, name := range paths {
			// Capitals stand for a name, and the paths after the first start further down.
			pattern := regexp.MustCompile(`[A-Z][A-Z0-9]*|\\\*`).ReplaceAllString(
				regexp.QuoteMeta(strings.TrimPrefix(name, folder+"/")), `[^/]+`)
			if !slices.ContainsFunc(names,
				regexp.MustCompile(" "+stateDir+folder+"/(.+/)?"+pattern+"(/|$)").MatchString) {
				t.Errorf("%s in %s has no sample; add one to a script in %s, with commands that open it", name, folder,
					scriptsDir)
			}
		}
	}
	for file, text := range sources(t) {
		for _, constant := range regexp.MustCompile(`(?m)^(?:const |\t)\w+ += "([a-z]+/v\d+)"`).FindAllStringSubmatch(
			text, -1) {
			if !slices.Contains(listed, constant[1]) {
				t.Errorf("%s stores in %s, which docs/state.md does not list", file, constant[1])
			}
		}
	}
}

// TestKeyInAKeyring is here since the mock keyring stays for the whole process.
func TestKeyInAKeyring(t *testing.T) {
	var sample struct {
		Service, User, Password string
		Files                   map[string]string
	}
	keyring.MockInit()
	if err := json.Unmarshal([]byte(read(t, "internal/test/compat/testdata/keyring-v1.json")), &sample); err != nil {
		t.Fatal(err)
	} else if err := keyring.Set(sample.Service, sample.User, sample.Password); err != nil {
		t.Fatal(err)
	}
	state := testenv.Tree(t, sample.Files)
	t.Setenv("DBUS_SESSION_BUS_ADDRESS", "unix:path="+state+"/no-bus")
	if value, err := secret.Open(state).Get("SAMPLE"); value != "sample value" {
		t.Errorf("got %q, %v", value, err)
	}
}
