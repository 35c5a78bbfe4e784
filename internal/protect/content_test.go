package protect

import "testing"

func TestPartialClonesComeOverHTTP(t *testing.T) {
	const http, ssh = "[remote \"o\"]\nurl = https://a.test/r\n", "[remote \"o\"]\nurl = ssh://a.test/r\n"
	r := rulesFor("/no/such")
	for _, mark := range []string{"promisor = true\n", "partialclonefilter = blob:none\n", "[extensions]\npartialclone = o\n"} {
		for _, c := range []struct {
			old, data  string
			made, want bool
		}{
			{http, http + mark, true, true},
			{http + mark, "", true, true},
			{ssh + mark, ssh + mark + "[user]\nname = a\n", false, true},
			{http, http + mark, false, false},
			{ssh, ssh + mark, true, false},
			{http + mark, ssh + mark, true, false},
			{http + mark, "[remote \"o\"]\n" + mark, true, false},
		} {
			if err := r.checkConfig("/no/such/.git/config", []byte(c.old), []byte(c.data), c.made); (err == nil) != c.want {
				t.Errorf("%+v: %v", c, err)
			}
		}
	}
}
