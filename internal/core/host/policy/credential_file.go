package policy

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
)

// FileSource says which key of which .env file holds a database's URL. A command or a repository may have written that
// URL, so the user states whom it logs in as, and where.
type FileSource struct {
	// File is relative to the workspace.
	File, Key string
	// User is "" if the URL names none. Server is zero if the user has yet to state it.
	User   string
	Server Target
}

// String returns the source as use_credentials spells it: FILE:KEY=USER@HOST:PORT.
func (s FileSource) String() string {
	text := s.File + ":" + s.Key
	switch {
	case s.Server.Port == 0:
		return text
	case s.User == "":
		return text + "=" + s.Server.String()
	}
	return text + "=" + s.User + "@" + s.Server.String()
}

func parseFileSource(text string) (source FileSource, err error) {
	place, login, hasLogin := strings.Cut(text, "=")
	colon := strings.LastIndexByte(place, ':')
	if colon < 0 || !filepath.IsLocal(place[:colon]) {
		return source, errors.New("write FILE:KEY=USER@HOST:PORT, with a file's path relative to the workspace")
	}
	source.File, source.Key = filepath.Clean(place[:colon]), place[colon+1:]
	if _, err := parseEnvName(Base{}, "", source.Key); err != nil || !hasLogin {
		return source, err
	}
	if at := strings.LastIndexByte(login, '@'); at >= 0 {
		source.User, login = login[:at], login[at+1:]
	}
	if source.Server, err = ParseAuthority(login, 0); err != nil {
		return source, fmt.Errorf("%s is not followed by =USER@HOST:PORT or =HOST:PORT", source.Key)
	}
	return source, nil
}
