package commandrules

import (
	"encoding/hex"
	"path"
	"slices"
	"strings"
)

// condition is what a rule asks beyond its words. detail is the word that it holds for.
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

// changesConfig lets `git config` read.
func changesConfig(_ *judge, c call) (answer, string) {
	const reads, writes = "--get* -l --list get list", "--unset* --add --replace-all --re*-section -e --edit set unset edit re*-section"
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

// isNoFetch lets git use ssh to fetch.
func isNoFetch(_ *judge, c call) (answer, string) {
	if len(c.args) == 0 {
		return yes, ""
	}
	repository, isFetch := strings.CutPrefix(c.args[len(c.args)-1].text, "git-upload-pack '")
	operands := c.operands("-o -p -i -F -l")
	return known(!isFetch || len(operands) != 2 || strings.IndexByte(repository, '\'') != len(repository)-1 || !joined(c.args).isKnown()), ""
}

func namesRemote(_ *judge, c call) (answer, string) {
	found, _ := strongest(c.operands("-e --rsh -f --filter --exclude --include --chmod --chown"), func(w word) answer {
		first, _, _ := strings.Cut(w.text, "/")
		if strings.Contains(first, ":") {
			return yes
		}
		return min(maybe, known(w.doubt == split || (w.doubt == opaque && strings.Contains(first, hole))))
	})
	return found, "to another host"
}

func setsUserID(_ *judge, c call) (answer, string) {
	operands := c.operands("")
	return strongest(operands[:min(1, len(operands))], func(mode word) answer {
		for clause := range strings.SplitSeq(mode.text, ",") {
			who, what, adds := strings.Cut(strings.Replace(clause, "=", "+", 1), "+")
			if (adds && strings.Contains(what, "s") && (who == "" || strings.ContainsAny(who, "ua"))) || listed("4??? 5??? 6??? 7???", strings.TrimLeft(clause, "0")) {
				return known(mode.isKnown())
			}
		}
		return no
	})
}

// Options of curl and wget whose value is no URL, and those that read URLs from a file.
const (
	curlValued = "-o --output -d --data* --json -H --header -X --request -u --user -A --user-agent -e --referer -F --form -T --upload-file -w --write-out -b --cookie -m --max-time" +
		" -sd -sSd -sH -sSH -sX -so -sSo -Lo -sLo -sSLo -fsSLo"
	wgetValued = "-O --output-document -P --directory-prefix --header --post-data --post-file -U --user-agent --referer"
)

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

// isAPI returns only the host, as the rest of a URL may hold a key.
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
		return maybe, "" // curl expands those itself
	}
	host = authority[strings.LastIndexByte(authority, '@')+1:]
	if name, port, _ := strings.Cut(host, ":"); !strings.Contains(port, hole) || name == "localhost" || name == "127.0.0.1" {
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

func withDoubt(text string) word {
	if strings.Contains(text, hole) {
		return word{text, opaque}
	}
	return word{text, literal}
}

func changesOutside(j *judge, c call) (answer, string) {
	operands := c.operands("--reference --size --suffix --iterations --from" + map[string]string{"truncate": " -s", "shred": " -s -n"}[c.name])
	// The first is a mode or an owner, unless an option stands for that.
	if listed("chmod chown chgrp", c.name) && len(operands) > 1 && !strings.Contains(operands[0].text, "/") && operands[0].isKnown() &&
		!slices.ContainsFunc(c.args, func(arg word) bool { return listed("--ref* -w* -x* -r*", arg.text) }) {
		operands = operands[1:]
	}
	for _, arg := range c.args {
		if at := strings.IndexByte(arg.start(), 't'); c.name == "mv" && at > 0 && arg.isOption() && arg.text[1] != '-' {
			operands = append(operands, arg.from(at+1))
		}
		if target, isTarget := strings.CutPrefix(arg.text, "--target-directory="); isTarget {
			operands = append(operands, word{target, arg.doubt})
		}
	}
	follows := !listed("rm rmdir unlink mv", c.name)
	return strongest(operands, func(name word) answer { return j.isOutside(name, follows) })
}

func searchesOutside(j *judge, c call) (answer, string) {
	return strongest(findRoots(c.args), func(root word) answer { return j.isOutside(word{root.text + "/x", root.doubt}, false) })
}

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
