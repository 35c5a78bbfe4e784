package transfer

import (
	"testing"

	"github.com/cordon/cordon/internal/core/shared/link"
)

func TestABarePushFromACopyGoesOnlyFromANewRepositoryToAnAllowedHost(t *testing.T) {
	for repository, change := range map[string]string{
		".": "git remote add a $url; git config branch.t.remote a",
		"a": "git clone -q . a; git -C a remote set-url origin $url",
	} {
		for host, want := range map[string]bool{"good.test": true, "bad.test": false} {
			s := newSite(t, "git init -q; git commit -q --allow-empty -m first")
			s.rules = append(s.rules, link.Rule{Kind: link.Hosts, Text: "allow good.test 0\n"})
			s.roundTrip("url=https://" + host + "/r; " + change)
			got := s.holds("cd " + repository + "; grep " + host + " .git/config && grep 'remote =' .git/config")
			if isNew := repository != "."; got != (want && isNew) {
				t.Errorf("%s with %s: landed is %t; %q", change, host, got, s.said)
			}
		}
	}
}

func TestACloneFromACopyInPlaceOfTheUsersIsStopped(t *testing.T) {
	s := newSite(t, "git init -q; git commit -q --allow-empty -m first; git clone -q . a")
	s.rules = append(s.rules, link.Rule{Kind: link.Hosts, Text: "allow good.test 0\n"})
	s.roundTrip("rm -rf a; git clone -q . a; git -C a remote set-url origin https://good.test/r")
	if s.holds("grep good.test a/.git/config && ! grep 'a command added' a/.git/config") {
		t.Errorf("a bare push goes to the new address; %q", s.said)
	}
}
