package hosts

import (
	"slices"
	"testing"
)

func TestAnUnreadLineAllowsNothing(t *testing.T) {
	target := Target{Name: "a.test", Port: 443}
	if !ParseList("allow * 0\n").Reaches(target) {
		t.Fatal("the list is not read")
	}
	for _, line := range []string{"deny b..test -1\n", "deny b.test\n", "refuse b.test -1\n", "deny 10.0.0.1 -1\n"} {
		if ParseList("allow * 0\n" + line).Reaches(target) {
			t.Errorf("%q is skipped", line)
		}
	}
}

func FuzzList(f *testing.F) {
	f.Add("allow *.a.test 22\nallow * 0\ndeny 10.0.0.0/8 -1\nallow ::1/128 80\ndeny B.test. -1\n")
	f.Fuzz(func(t *testing.T, text string) {
		list := ParseList(text)
		again := ParseList(list.String())
		if !slices.Equal(list.Allow, again.Allow) || !slices.Equal(list.Deny, again.Deny) {
			t.Fatalf("%v became %v", list, again)
		}
	})
}
