package setup

import (
	"net/url"
	"testing"
)

func TestATokenGoesOnlyWhereTheURLHasIt(t *testing.T) {
	for _, c := range []struct {
		own, asked string
		fits       bool
	}{
		{"/mcp?a=b&key=TOKEN", "/messages?key=TOKEN&session=1", true},
		{"/mcp?key=TOKEN", "/notes?text=TOKEN", false},
		{"/mcp?key=TOKEN", "/notes?text=key=TOKEN", false},
		{"/mcp?key=TOKEN", "/notes/key=TOKEN", false},
		{"/mcp?key=TOKEN", "/mcp", true},
		{"/s/TOKEN/mcp", "/s/TOKEN/messages", true},
		{"/s/TOKEN/mcp", "/notes/s/TOKEN/mcp", false},
		{"/s/TOKEN/mcp", "/s/x?text=TOKEN", false},
	} {
		asked, _ := url.Parse(c.asked)
		if token := (Token{Value: "TOKEN", URL: "https://mcp.test" + c.own}); token.FitsURL(asked) != c.fits {
			t.Errorf("%+v", c)
		}
	}
}
