package learn

import (
	"path"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/test/testenv"
)

// checkGrantsExactly holds that a name from inside can neither add a setting nor widen its own.
func checkGrantsExactly(t interface{ Fatalf(string, ...any) }, name string) {
	name = path.Join("/ws",
		"x/.."+path.Clean("/"+strings.ToValidUTF8(strings.NewReplacer("\x00", "", "\ufffd", "").Replace(name), "")))
	if len(name) > 1000 || strings.TrimSpace(name) != name || strings.TrimSpace(name[3:]) == "/" {
		return
	}
	config := Config([]policy.Grant{
		{Key: policy.Read, Value: paths.Spell(name, "/ws"), Path: name}, {
			Key: policy.Write, Value: "/other", Path: "/other", Warning: name,
		},
	})
	file, err := policy.Parse("learned", []byte(config), policy.Base{Workspace: "/ws", Home: "/home"}, "")
	if err != nil {
		t.Fatalf("%v in\n%s", err, config)
	}
	p := policy.Defaults().Trusted(&file.Layer)
	if read := p.Entries(policy.Read); len(read) != 1 || read[0].Path() != (policy.Path{Root: name}) ||
		len(p.Entries(policy.Write)) != 0 {
		t.Fatalf("%q became\n%s", name, config)
	}
}

func TestNamesAreGrantedExactly(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		checkGrantsExactly(t, rapid.StringOf(rapid.RuneFrom([]rune("a/*?[]{},\\\"~$#\n\x1b é"))).Draw(t, "name"))
	})
}

func FuzzConfig(f *testing.F) {
	f.Add("a\",\n\"/")
	f.Fuzz(func(t *testing.T, name string) { checkGrantsExactly(t, name) })
}
