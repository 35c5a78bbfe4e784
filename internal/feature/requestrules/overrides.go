package requestrules

import (
	"net/http"
	"strings"
)

// overrideHeaders make some servers use another method or path than the one that was judged.
var overrideHeaders = []string{
	"X-Http-Method-Override", "X-Http-Method", "X-Method-Override", "X-Original-Url", "X-Rewrite-Url",
}

// DropOverrides removes those headers, in any spelling.
func DropOverrides(header http.Header) {
	for name := range header {
		for _, override := range overrideHeaders {
			if strings.EqualFold(strings.ReplaceAll(name, "_", "-"), override) {
				delete(header, name)
			}
		}
	}
}
