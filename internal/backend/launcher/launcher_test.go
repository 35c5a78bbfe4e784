package launcher

import (
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/host/backend"
)

func TestAProgramThatStartsNoInitIsQuoted(t *testing.T) {
	for _, transport := range []backend.Transport{backend.Direct, backend.Bridged} {
		for script, want := range map[string]string{
			`printf 'panic:\n  no \033[2Jdatabase\n' >&2`: `panic: no \x1b[2Jdatabase`,
			"exit 1": "sh ended, or hung, and did not say why",
		} {
			_, err := Program{Argv: []string{"/bin/sh", "-c", script}, Transport: transport}.Start()
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: %v", script, err)
			}
		}
	}
}
