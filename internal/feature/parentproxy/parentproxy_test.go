package parentproxy

import (
	"testing"

	"github.com/cordon/cordon/internal/core/host/gateway"
	"github.com/cordon/cordon/internal/core/host/policy"
)

func TestNoProxy(t *testing.T) {
	env := map[string]string{"https_proxy": "proxy.test:3128", "NO_PROXY": "a.test, .b.test c.test:22,10.0.0.0/8"}
	getenv := func(name string) (string, bool) { return env[name], true }
	parent := New(&gateway.Gateway{Options: gateway.Options{Getenv: getenv}})
	for authority, direct := range map[string]bool{
		"a.test": true, "x.a.test": true, "x.b.test": true, "c.test:22": true, "10.1.1.1": true, "localhost": true,
		"xa.test": false, "c.test": false, "d.test:80": false,
	} {
		target, err := policy.ParseAuthority(authority, 443)
		if err != nil {
			t.Fatal(err)
		}
		if parent.Covers(target) == direct {
			t.Errorf("%s: direct should be %v", authority, direct)
		}
	}
}
