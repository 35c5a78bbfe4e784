package commandrules

// rule is a built-in denial: words as in a config file, and what else must hold.
type rule struct {
	words string
	when  condition
}

type set struct {
	name  string
	rules []rule
}

// npmPublish covers the abbreviations that npm takes.
const npmPublish = "{publish,publis,publi,publ,pub,pu,unpublish,deprecate}"

const (
	gitPush     = "git {push,send-pack}"
	gitToolPush = "git {lfs,subtree} push"
)

// forPullRequests has the rules that the permit @pull-request takes out of an agent's default denial.
var forPullRequests = []string{gitPush, gitToolPush, "gh"}

// sets are the built-in sets of denials. Their names must match policy.CommandSets.
var sets = []set{
	{"@remote-git", []rule{
		{words: gitPush},
		{words: gitToolPush},
		{words: "git {http-push,send-email,imap-send,svn}"},
		{words: "git p4 submit"},
		{words: "git remote set-url"},
		{"git config {--global,--globa,--glob,--glo,--gl,--system,--syste,--syst,--sys,--sy}", changesConfig},
		{"git config ** {remote.*.url,remote.*.pushurl,url.*nstead?f}", changesConfig},
	}},
	{"@forge", []rule{
		{words: "gh"},
		{words: "{glab,hub,tea}"},
	}},
	{"@direct-api", []rule{
		{"{curl,wget,wget2,http,https,xh,xhs}", reachesAPI},
	}},
	{"@remote-shell", []rule{
		{"ssh", isNoFetch},
		{words: "{scp,sftp,ssh-copy-id,sshpass,sshfs,autossh,mosh,rsh,rlogin,telnet}"},
		{words: "{nc,nc.openbsd,nc.traditional,ncat,netcat,socat,ftp,lftp,tftp,rclone}"},
		{"rsync", namesRemote},
		{words: "{>,<} /dev/{tcp,udp}/*"},
	}},
	{"@publish", []rule{
		{words: "{npm,pnpm} " + npmPublish},
		{words: "{yarn,bun,deno,jsr,lerna,changeset,vsce,uv,poetry,hatch,flit,pdm,maturin} publish"},
		{words: "{yarn,pnpm} {npm,recursive} publish"},
		{words: "yarn {workspace,workspaces} ** publish"},
		{words: "cargo {publish,yank}"},
		{words: "gem {push,yank}"},
		{words: "twine upload"},
		{words: "{mvn,mvnw} ** {deploy,deploy:*}"},
		{words: "{gradle,gradlew} ** {publish,*:publish}"},
		{words: "PIP_BREAK_SYSTEM_PACKAGES="},
		{words: "dotnet nuget push"},
		{words: "nuget push"},
		{words: "pip install {--system,--break-system-packages,--break*}"},
		{words: "uv pip {install,sync} {--system,--break-system-packages}"},
	}},
	{"@cloud", []rule{
		{words: "{aws,awscli,sam,cdk,eksctl,s3cmd,gcloud,gsutil,bq,firebase,az,azcopy,oci,ibmcloud,aliyun}"},
		{words: "{doctl,hcloud,linode-cli,scw,fly,flyctl,heroku,vercel,netlify,wrangler,railway,serverless}"},
		{words: "{terraform,tofu,terragrunt,pulumi}"},
	}},
	{"@containers", []rule{
		{words: "{docker,docker-compose,podman,podman-compose,nerdctl,buildah,skopeo,ctr,crictl,runc,crun,lxc,incus}"},
		{words: "{kubectl,oc,helm,k9s,kind,minikube,k3s,k3d,nomad}"},
	}},
	{"@privilege", []rule{
		{words: "{sudo,sudoedit,su,doas,pkexec,run0,runuser,newgrp,visudo,passwd,setcap,chroot,nsenter}"},
		{"chmod", setsUserID},
	}},
	{"@destructive", []rule{
		{"{rm,rmdir,unlink,shred,truncate,mv,chmod,chown,chgrp}", changesOutside},
		{"find -delete", searchesOutside},
		{"dd", writesOutside},
		{"{mkfs,mkfs.*,mke2fs,mkswap,wipefs,blkdiscard,fdisk,sfdisk,parted}", changesOutside},
		{words: "> /dev/{sd,hd,vd,xvd,nvme,mmcblk,disk,mapper/}*"},
	}},
}

// apis lists the model and forge APIs: a host, and a first folder where the host serves more.
const apis = `api.anthropic.com api.openai.com *.openai.azure.com chatgpt.com/backend-api openrouter.ai/api
	generativelanguage.googleapis.com *aiplatform.googleapis.com bedrock-runtime.*.amazonaws.com
	api.mistral.ai api.groq.com api.x.ai api.deepseek.com api.together.xyz api.cohere.com api.cohere.ai
	api.perplexity.ai
	api.github.com uploads.github.com api.githubcopilot.com gitlab.com/api api.bitbucket.org codeberg.org/api`
