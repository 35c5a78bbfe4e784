package secret

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/cordon/cordon/internal/test/testenv"
)

// newState keeps the user's keyring out of the test.
func newState(t *testing.T, files map[string]string) string {
	root := testenv.Tree(t, files)
	t.Setenv("DBUS_SESSION_BUS_ADDRESS", "unix:path="+root+"/none")
	return root
}

func TestWritersAtOnceShareOneKey(t *testing.T) {
	state := newState(t, nil)
	var group sync.WaitGroup
	for i := range 20 {
		group.Go(func() {
			if err := Open(state).Set("N"+strconv.Itoa(i), Tool, "value "+strconv.Itoa(i)); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	entries, err := Open(state).List()
	for _, entry := range entries {
		if value, err := Open(state).Get(entry.Name); value != "value "+entry.Name[1:] {
			t.Errorf("%s: got %q, %v", entry.Name, value, err)
		}
	}
	if len(entries) != 20 || err != nil {
		t.Errorf("listed %d: %v", len(entries), err)
	}
}

func TestDamageLosesNothingElse(t *testing.T) {
	state := newState(t, map[string]string{"secrets/v1/BAD.secret": "{", "secrets/v1/.cordon-1": "left by a crash"})
	store := Open(state)
	if err := store.Set("GOOD", System, "value"); err != nil {
		t.Fatal(err)
	}
	if entries, err := store.List(); len(entries) != 1 || err == nil ||
		!strings.Contains(err.Error(), "BAD.secret is damaged") {
		t.Errorf("got %v, %v", entries, err)
	}
	if err := errors.Join(store.Remove("BAD"), os.WriteFile(store.KeyFile(), []byte("?"), 0o600)); err != nil {
		t.Fatal(err)
	}
	if store.Set("MORE", Tool, "value") == nil {
		t.Error("a damaged key was replaced")
	}
	if os.Remove(state+"/secrets/v1/key") != nil || store.Set("MORE", Tool, "value") == nil {
		t.Error("a lost key was replaced")
	}
	if _, err := store.Get("../key"); !errors.Is(err, ErrAbsent) {
		t.Errorf("a path gave %v", err)
	}
}

// The key here is made up for this sample.
func TestFormatOne(t *testing.T) {
	store := Open(newState(t, map[string]string{
		"secrets/v1/key": `{"recipient":"age1p2hca8qtyx8fjmnrycqx6zj2zyqa4cpvfhlfzvzg7x80yaq2nyjsc8uwn3","i` +
			`dentity":"AGE-SECRET-KEY-1A8D4VMGDM8KVYH0YLRA53XZFKLF8A9FM0D45DPV7G25DPLSJT4NQC2` +
			`M8SR"}`,
		"secrets/v1/SAMPLE.secret": `{"name":"SAMPLE","kind":"system","updated":"2026-12-25T15:42:09Z","age":"YWdlLWV` +
			`uY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSAvZnpUTUZCZlpVWkNlM0c0NU5ySzcxM2lzbk9xK0tSODN` +
			`jNmsxQjYrd21vCno4M1FnUVBBMmpjSFJEeW5NbWxLa0FSYnNQSElDeWQyOEpqMldraUh5UXcKLS0tIG9` +
			`rTExiM2o3dEswcndlMTlZd3MxRnFYa2lIUWYreUNIdFZWcjh5eHIyaGsKO4qD4zkoTVG1jy1s1EILN0R` +
			`uOVGe8S5+j3W+JzXTjuWkMuhjSVZOYOKWq2k="}`,
	}))
	entry, _ := store.Describe("SAMPLE")
	if value, err := store.Get("SAMPLE"); value != "sample value" || entry.Kind != System {
		t.Errorf("got %q, %+v, %v", value, entry, err)
	}
}
