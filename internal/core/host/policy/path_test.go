package policy

import (
	"slices"
	"testing"
)

func TestADenialWithAStraySpaceCoversBothReadings(t *testing.T) {
	for text, names := range map[string][2]string{
		"keys ": {"/ws/keys ", "/ws/keys"}, " ~/.ssh": {"/ws/ ~/.ssh", "/home/.ssh"},
		"a /b\u00a0": {"/ws/a /b\u00a0", "/ws/a/b"}, "{a, b}": {"/ws/ b", "/ws/b"}, "a b\t": {"/ws/a b\t", "/ws/a b"},
	} {
		for _, key := range []Key{DenyRead, DenyWrite, Read} {
			var layer Layer
			if err := layer.Set(Base{Workspace: "/ws", Home: "/home"}, key.String(), text, "test"); err != nil {
				t.Fatal(err)
			}
			covers := func(name string) bool {
				return slices.ContainsFunc(layer.Entries(), func(e Entry) bool { return e.Path().Covers(name) })
			}
			if !covers(names[0]) || covers(names[1]) != (key != Read) {
				t.Errorf("%s %q gives %+v", key, text, layer.Entries())
			}
		}
	}
}
