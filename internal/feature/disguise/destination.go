package disguise

import (
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/wordlist"
)

// namesAddress reports whether a setting says which server or program gets the secrets beside it.
func namesAddress(name string) bool {
	const endings = "url uri host hostname port endpoint server registry repository address api_base api-base"
	name = strings.ToLower(name)
	return wordlist.Has("command args cwd id name key type", name) ||
		slices.ContainsFunc(strings.Fields(endings), func(end string) bool { return strings.HasSuffix(name, end) })
}

// namesWay reports whether a setting can let someone else in on the way to a server.
func namesWay(name string) bool {
	const names = `ca ca[] cafile ca_cert cert strict-ssl trusted-host sslverify sslcainfo sslcapath curloptresolve
		insteadof pushinsteadof enablestrictssl httpscafilepath ssl_verify node_options node_extra_ca_certs path`
	name = strings.ToLower(name)
	return wordlist.Has(names, name) || strings.Contains(name, "proxy")
}

// bindToUses covers variables that refer to each other, as in URL=https://$HOST/$TOKEN. All that take part in that are
// each other's destination.
func bindToUses(fields []field) {
	defined, isInvolved := map[string]bool{}, map[string]bool{}
	for _, f := range fields {
		defined[f.name] = f.name != ""
	}
	refers := make([]bool, len(fields))
	for i, f := range fields {
		for _, rest := range strings.Split(f.value, "$")[1:] {
			rest = strings.TrimPrefix(rest, "{")
			name := rest[:len(rest)-len(strings.TrimLeft(rest, letters+digits+"_"))]
			if defined[name] {
				refers[i], isInvolved[name] = true, true
			}
		}
	}
	var involved []*field
	var texts []string
	for i, f := range fields {
		if refers[i] || isInvolved[f.name] {
			involved, texts = append(involved, &fields[i]), append(texts, f.name, f.value)
		}
	}
	all := digest(texts...)
	for _, f := range involved {
		f.destination += all
	}
}
