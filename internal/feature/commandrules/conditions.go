package commandrules

import (
	"encoding/hex"
	"path"
	"slices"
	"strings"
)

// condition is a built-in rule's test beyond its words. detail is the word that made the test hold.
type condition func(j *judge, c call) (holds answer, detail string)

// strongest returns the best answer that test gives for any word.
func strongest(words []word, test func(word) answer) (best answer, detail string) {
	for _, w := range words {
		if found := test(w); found > best {
			best, detail = found, w.shown()
		}
	}
	return best, detail
}

// changesConfig holds for a `git config` that writes, and not for one that reads.
func changesConfig(_ *judge, c call) (answer, string) {
	const reads = "--get* -l --list get list"
	const writes = "--unset* --add --replace-all --re*-section -e --edit set unset edit re*-section"
	at := slices.IndexFunc(c.args, func(arg word) bool { return arg.text == "config" })
	args := c.args[at+1:]
	operands := call{args: args}.operands("-f --file --blob --type --default --comment")
	isAction := func(list string) bool {
		return slices.ContainsFunc(args, func(arg word) bool { return arg.isOption() && listed(list, arg.text) }) ||
			(len(operands) > 0 && listed(list, operands[0].text))
	}
	switch {
	case isAction(writes):
		return yes, ""
	case isAction(reads):
		return no, ""
	case len(operands) > 1:
		return yes, ""
	}
	return min(maybe, known(!joined(args).isKnown())), ""
}

// isNoFetch holds for any ssh but the one that git runs to fetch.
func isNoFetch(_ *judge, c call) (answer, string) {
	if len(c.args) == 0 {
		return yes, ""
	}
	repository, isFetch := strings.CutPrefix(c.args[len(c.args)-1].text, "git-upload-pack '")
	operands := c.operands("-o -p -i -F -l")
	isOneQuotedWord := strings.IndexByte(repository, '\'') == len(repository)-1
	return known(!isFetch || len(operands) != 2 || !isOneQuotedWord || !joined(c.args).isKnown()), ""
}

// namesRemote holds for an rsync with another host among its operands.
func namesRemote(_ *judge, c call) (answer, string) {
	operands := c.operands("-e --rsh -f --filter --exclude --include --chmod --chown")
	found, _ := strongest(operands, func(w word) answer {
		first, _, _ := strings.Cut(w.text, "/")
		if strings.Contains(first, ":") {
			return yes
		}
		return min(maybe, known(w.doubt == split || (w.doubt == opaque && strings.Contains(first, hole))))
	})
	return found, "to another host"
}

// setsUserID holds for a chmod that sets the set-user-ID bit.
func setsUserID(_ *judge, c call) (answer, string) {
	operands := c.operands("")
	return strongest(operands[:min(1, len(operands))], func(mode word) answer {
		for clause := range strings.SplitSeq(mode.text, ",") {
			who, what, adds := strings.Cut(strings.Replace(clause, "=", "+", 1), "+")
			isSymbolic := adds && strings.Contains(what, "s") && (who == "" || strings.ContainsAny(who, "ua"))
			if isSymbolic || listed("4??? 5??? 6??? 7???", strings.TrimLeft(clause, "0")) {
				return known(mode.isKnown())
			}
		}
		return no
	})
}

// The options of curl and wget whose value is not a URL.
const (
	curlValued = "-o --output -d --data* --json -H --header -X --request -u --user -A --user-agent" +
		" -e --referer -F --form -T --upload-file -w --write-out -b --cookie -m --max-time" +
		" -sd -sSd -sH -sSH -sX -so -sSo -Lo -sLo -sSLo -fsSLo"
	wgetValued = "-O --output-document -P --directory-prefix --header --post-data --post-file" +
		" -U --user-agent --referer"
)

// reachesAPI holds for an HTTP client that is given the URL of one of apis. URLs in a file make it a maybe.
func reachesAPI(_ *judge, c call) (found answer, host string) {
	valued, fromFile := curlValued, term{"-K", "--config"}
	if strings.HasPrefix(c.name, "wget") {
		valued, fromFile = wgetValued, term{"-i", "--input-file"}
	}
	candidates := c.operands(valued)
	for _, arg := range c.args {
		if strings.HasPrefix(arg.text, "--url=") {
			candidates = append(candidates, arg.from(len("--url=")))
		}
	}
	for _, candidate := range candidates {
		if is, name := isAPI(candidate); is > found {
			found, host = is, name
		}
	}
	if has, spelled := c.hasOption(fromFile); found == no && has == yes {
		return maybe, spelled
	}
	return found, host
}

// isAPI reports whether a URL is one of apis. It returns only the host, as the rest of a URL may hold a key.
func isAPI(address word) (found answer, host string) {
	text := address.text
	if scheme, rest, has := strings.Cut(text, ":/"); has && !strings.ContainsAny(scheme, "/."+hole) {
		text = strings.TrimLeft(rest, "/")
	}
	authority, folder := text, ""
	if end := strings.IndexAny(text, "/?#"); end >= 0 {
		authority, folder = text[:end], text[end:]
	}
	if strings.Contains(authority, "{") || strings.LastIndexByte(authority, '[') > 0 || address.doubt == split {
		return maybe, "" // curl expands braces and brackets itself
	}
	host = authority[strings.LastIndexByte(authority, '@')+1:]
	name, port, _ := strings.Cut(host, ":")
	if !strings.Contains(port, hole) || name == "localhost" || name == "127.0.0.1" {
		host = name
	}
	host = strings.TrimRight(strings.ToLower(unescapeHost(host)), ".")
	folder, _, _ = strings.Cut(path.Clean("/" + folder)[1:], "/")
	for api := range strings.FieldsSeq(apis) {
		name, first, _ := strings.Cut(api, "/")
		is := withDoubt(host).fits(name)
		if first != "" && !strings.Contains(host, hole) {
			is = min(is, withDoubt(folder).fits(first))
		}
		found = max(found, is)
	}
	return found, word{text: host}.shown()
}

// withDoubt returns text as one word, which is unknown if the text has a hole.
func withDoubt(text string) word {
	if strings.Contains(text, hole) {
		return word{text, opaque}
	}
	return word{text, literal}
}

// changesOutside holds if an operand names a file that is not the command's to change.
func changesOutside(j *judge, c call) (answer, string) {
	ownValued := map[string]string{"truncate": " -s", "shred": " -s -n"}[c.name]
	operands := c.operands("--reference --size --suffix --iterations --from" + ownValued)
	// The first operand is a mode or an owner, unless an option gives that instead.
	givesMode := func(arg word) bool { return listed("--ref* -w* -x* -r*", arg.text) }
	if listed("chmod chown chgrp", c.name) && len(operands) > 1 && !slices.ContainsFunc(c.args, givesMode) &&
		operands[0].isKnown() && !strings.Contains(operands[0].text, "/") {
		operands = operands[1:]
	}
	for _, arg := range c.args {
		at := strings.IndexByte(arg.start(), 't') // mv -tFOLDER
		if c.name == "mv" && at > 0 && arg.isOption() && arg.text[1] != '-' {
			operands = append(operands, arg.from(at+1))
		}
		if target, isTarget := strings.CutPrefix(arg.text, "--target-directory="); isTarget {
			operands = append(operands, word{target, arg.doubt})
		}
	}
	follows := !listed("rm rmdir unlink mv", c.name)
	return strongest(operands, func(name word) answer { return j.isOutside(name, follows) })
}

// searchesOutside holds for a find that starts in a folder which is not the command's to change.
func searchesOutside(j *judge, c call) (answer, string) {
	return strongest(findRoots(c.args), func(root word) answer {
		return j.isOutside(word{root.text + "/x", root.doubt}, false)
	})
}

// writesOutside holds for a dd whose output is not the command's to change.
func writesOutside(j *judge, c call) (answer, string) {
	return strongest(c.args, func(arg word) answer {
		if !strings.HasPrefix(arg.text, "of=") {
			return min(maybe, max(arg.fits("of=*"), known(arg.doubt == split)))
		}
		return j.isOutside(arg.from(len("of=")), true)
	})
}

// unescapeHost undoes %XX, unless one is malformed. Importing net/url would delay init's start.
func unescapeHost(host string) string {
	parts := strings.Split(host, "%")
	for i, part := range parts[1:] {
		plain, err := hex.DecodeString(part[:min(2, len(part))])
		if err != nil || len(plain) == 0 {
			return host
		}
		parts[i+1] = string(plain) + part[2:]
	}
	return strings.Join(parts, "")
}
