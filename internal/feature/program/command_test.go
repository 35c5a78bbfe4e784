package program

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/test/testenv"
)

func hostileIn(command string) string {
	finder := Finder{Path: "/nonexistent", IsHostile: func(name string) bool { return paths.Within(name, "/none/ws") }}
	return finder.HostileIn([]string{"sh", "-c", command}, []string{"HOME=/none", "TOP=/none"})
}

func TestAHostilePathIsFoundInEachSpelling(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		spellings := []string{"/none/%s/k", "~/%s/k", `"$HOME"/%s/k`, "${TOP}/%s/k", `'/none/%s/a b'`, `/none/'%s'`}
		places := []string{"%s", "a;%s|b", "a --rc=%s", "$(%s)", "P=a:%s b", "a <%s", "cd %s && ./k", "a\n%s"}
		spelling := rapid.SampledFrom(spellings).Draw(t, "spelling")
		place := rapid.SampledFrom(places).Draw(t, "place")
		for folder, isHostile := range map[string]bool{"ws": true, "ws2": false} {
			command := fmt.Sprintf(place, fmt.Sprintf(spelling, folder))
			if found := hostileIn(command); (found != "") != isHostile {
				t.Fatalf("found %q in %s", found, command)
			}
		}
	})
}

func FuzzHostileIn(f *testing.F) {
	f.Add(`a "b '${TOP}/ws'" \ c`)
	f.Fuzz(func(t *testing.T, command string) {
		if found := hostileIn(command); found != "" && !strings.Contains(found, "ws") {
			t.Errorf("found %q", found)
		}
	})
}
