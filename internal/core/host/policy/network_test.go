package policy

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/shared/hosts"
	"github.com/cordon/cordon/internal/test/testenv"
)

func TestInitIsToldWhatTheGatewayAllows(t *testing.T) {
	patterns := []string{
		"*", "*:22", "a.test", "*.a.test", "a.test:*", "b.test:22", "10.0.0.1:22", "[::1]:80", "localhost:22", "@npm",
		"bücher.test",
	}
	names := []string{"a.test", "x.a.test", "b.test", "10.0.0.1", "::1", "127.0.0.1", "localhost", "bücher.test"}
	sites := []Site{{Target: Target{Name: "b.test", Port: 443}}, {Target: Target{Name: "x.a.test", Port: 22}}}
	testenv.Check(t, func(t *rapid.T) {
		list := func(key string, values []string) string {
			text := "network." + key + " = ["
			for _, value := range rapid.SliceOfN(rapid.SampledFrom(values), 0, 3).Draw(t, key) {
				text += `"` + value + `",`
			}
			return text + "]\n"
		}
		text := list("allow", patterns) + list("deny", append(patterns, "10.0.0.0/8")) +
			rapid.SampledFrom([]string{"", "network.host_ports = [22]", "network.offline = true"}).Draw(t, "more")
		p := Defaults().Trusted(mustParse(t, "user", text))
		p = p.Expand(func(Key, string) ([]Site, []string) { return sites, nil })
		told := hosts.ParseList(p.Reachable().String())
		for _, name := range names {
			for _, port := range []uint16{22, 80, 443, 9418} {
				target, _ := ParseTarget(name, port)
				want := p.Reaches(target) || (target.IsLocalhost() && slices.Contains(p.Ports(HostPorts), port))
				if told.Reaches(target) != want {
					t.Fatalf("%s: want %t from\n%s", target, want, told)
				}
			}
		}
	})
}
