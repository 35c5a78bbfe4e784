package gateway_test

import (
	"github.com/cordon/cordon/internal/core/host/gateway"
	"github.com/cordon/cordon/internal/feature/parentproxy"
)

func init() { gateway.RealParentProxy = parentproxy.New }
