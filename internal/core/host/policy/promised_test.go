package policy

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/test/compat"
)

func TestPromisedConfig(t *testing.T) {
	var facts []string
	add := func(format string, args ...any) { facts = append(facts, fmt.Sprintf(format, args...)) }
	shapes := map[shape]string{single: "one value", list: "a list", table: "a table"}
	classes := map[class]string{
		toggle: "a switch", denial: "a denial", grant: "a grant", allowlist: "an allowlist", maximum: "a maximum",
		minimum: "a minimum", ranked: "a rank",
	}
	for _, s := range specs {
		add("key %s: is %s, and merges as %s", s.name, shapes[s.shape], classes[s.class])
		for k := StringKind; k <= OtherKind; k <<= 1 {
			if s.kinds&k != 0 {
				add("key %s: takes %s", s.name, k)
			}
		}
		if s.byDefault != "" {
			add("key %s: is %s by default", s.name, s.byDefault)
		}
		for i, safer := range s.safety {
			for _, value := range s.safety[:i] {
				add("key %s: %s is safer than %s", s.name, safer, value)
			}
		}
	}
	for _, backend := range backends {
		add("backend %s", backend.name)
		if backend.name != Auto { // whose rank is the system's
			add("backend %s: has the rank %v", backend.name, backend.rank)
		}
	}
	for _, name := range PresetNames {
		add("preset %s", name)
	}
	for _, name := range append([]string{paths.Dangerous}, CommandSets...) {
		add("set of commands %s", name)
	}
	for _, c := range BuiltInCredentials() {
		for _, variable := range append([]string{c.BaseURLEnv}, c.Env...) {
			if variable != "" {
				add("credential %s: sets %s", c.Name, variable)
			}
		}
		for _, host := range c.Hosts {
			add("credential %s: reaches %s", c.Name, host)
		}
	}
	compat.Check(t, "config", facts)
}

func TestEachKeyHasAStoredSample(t *testing.T) {
	const samples = "../../../../internal/test/e2e/testdata/stored/"
	names, _ := filepath.Glob(samples + "config*.txt")
	var all []byte
	for _, name := range names {
		data, err := os.ReadFile(name)
		all = append(all, data...)
		if err != nil {
			t.Fatal(err)
		}
	}
	for _, key := range keyNames() {
		if !bytes.Contains(all, []byte(`{"key": "`+key+`"`)) {
			t.Errorf(
				"no sample opens %s; add a config file with it, and what `cordon policy --json` makes of it, "+
					"to %sconfig.txt", key, samples[len("../../../../"):])
		}
	}
}
