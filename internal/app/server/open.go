package server

import (
	"github.com/cordon/cordon/internal/app/settings"
	"github.com/cordon/cordon/internal/core/host/config"
)

// Open returns a server for this process's user and directory. It fills in the options' Host, Sources and Tokens.
func Open(request settings.Request, options Options) (s *Server, tokens Tokens, err error) {
	if _, err := settings.StateDir(); err != nil {
		return nil, tokens, err
	}
	options.Sources = request.Sources()
	options.Host, err = config.CurrentHost("")
	if err != nil {
		return nil, tokens, err
	}
	options.Tokens, err = LoadTokens(options.Host)
	if err != nil {
		return nil, tokens, err
	}
	s, err = New(options)
	return s, options.Tokens, err
}
