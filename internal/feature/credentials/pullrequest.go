package credentials

import (
	"errors"
	"fmt"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/feature/pullrequest"
)

// addForPullRequests adds the credentials for the workspace's own repositories, beside those that the policy names, and
// limits them all. The permit is kept for every workspace, so one with no login still runs.
func (v *Vault) addForPullRequests(named []policy.Credential) error {
	p := v.Config.Policy
	if !p.Permits(paths.PullRequest) || p.On(policy.Offline) {
		return nil
	}
	scope := pullrequest.Open(v.Config, named)
	v.limit = scope.Limit
	if scope.Warning != "" {
		v.Warnings = append(v.Warnings, paths.PullRequest+" allows no push, as "+scope.Warning)
	}
	for _, credential := range scope.Missing {
		err := v.add(credential)
		if errors.Is(err, errNoValue) {
			v.Warnings = append(v.Warnings, fmt.Sprintf("%s needs the credential %s: %v",
				paths.PullRequest, credential.Name, err))
		} else if err != nil {
			return fmt.Errorf("%s: the credential %s: %w", paths.PullRequest, credential.Name, err)
		}
	}
	return nil
}
