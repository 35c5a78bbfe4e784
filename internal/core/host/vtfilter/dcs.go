package vtfilter

import (
	"bytes"
	"encoding/hex"
)

var (
	// Editors ask for these: colours, underlines, the clipboard, and the codes of keys.
	isCapability = form(`Co|colors|RGB|Tc|setrgb[fb]|Smulx|Setulc|Su|Ms|TN|[kKF#%*&@][[:alnum:];]`)
	// Any medium (t) but d makes the terminal read, or delete, a file of the host's.
	isImageKeys    = form(`G((t=d|[ado]=[a-zA-Z]|[b-ce-np-su-zA-Z]=-?\d+)(,|$))*`)
	isImageWithID  = form(`(G|.*,)[iI]=.*`)
	isImageSilence = form(`G([^q]=[^,]*,)*q=2(,[^q]=[^,]*)*`)
)

// judgeDCS leaves out, among others, key definitions (DECUDK), kitty's remote control and tmux's control mode.
func judgeDCS(content []byte) verdict {
	switch string(content) {
	case "=1s", "=2s": // synchronized output
		return pass
	case "$qm", "$q q", `$q"q`, `$q"p`, "$qr", "$qs": // DECRQSS; terminals repeat a name that they do not know
		return query
	}
	if hasPrefix(content, "+q") {
		return judgeCapabilities(content[len("+q"):])
	}
	isSixel := hasPrefix(bytes.TrimLeft(content, "0123456789;"), "q")
	return passIf(isSixel)
}

// judgeCapabilities takes the names of an XTGETTCAP, which the answer repeats.
func judgeCapabilities(names []byte) verdict {
	for encoded := range bytes.SplitSeq(names, []byte(";")) {
		if name, err := hex.AppendDecode(nil, encoded); err != nil || !isCapability(name) {
			return drop
		}
	}
	return query
}

// judgeAPC passes kitty's images, if they carry their own data.
func judgeAPC(content []byte) verdict {
	keys, image := cut(content, ';')
	switch {
	case !isImageKeys(keys) || !isBase64(image):
		return drop
	case isImageWithID(keys) && !isImageSilence(keys):
		return query
	}
	return pass
}
