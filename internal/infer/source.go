package infer

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"strings"

	"github.com/argocd-winnow/winnow/internal/argo"
	"github.com/argocd-winnow/winnow/internal/inputs"
	"github.com/argocd-winnow/winnow/internal/repo"
)

// tool is spelt as in status.sourceType.
type tool string

const (
	helmTool      tool = "Helm"
	kustomizeTool tool = "Kustomize"
	directoryTool tool = "Directory"
	pluginTool    tool = "Plugin"
)

const revisionVariable = "ARGOCD_APP_REVISION"

// rendering is one source of one app, as the repo-server sees it.
type rendering struct {
	app   *argo.App
	index int
	// name is the app's instance name.
	name string
	// source is a copy, which takes the overrides from the repository.
	source argo.Source
	// path is the source's path before any link is followed.
	path string
}

// expand fills in Argo CD's build environment. A variable that it lacks is empty.
func (b *builder) expand(r *rendering, text string) string {
	return os.Expand(text, func(variable string) string {
		switch variable {
		case "$":
			return "$"
		case "ARGOCD_APP_NAME":
			return r.name
		case "ARGOCD_APP_NAMESPACE":
			return r.app.Destination.Namespace
		case "ARGOCD_APP_PROJECT_NAME":
			return r.app.Project
		case "ARGOCD_APP_SOURCE_PATH":
			return r.source.Path
		case "ARGOCD_APP_SOURCE_REPO_URL":
			return r.source.RepoURL
		case "ARGOCD_APP_SOURCE_TARGET_REVISION":
			return r.source.TargetRevision
		}
		if strings.HasPrefix(variable, revisionVariable) {
			b.doubt("the Application uses $%s, which every commit changes", variable)
		}
		return ""
	})
}

// source records what a source reads from its own repository.
func (b *builder) source(r *rendering) {
	if r.source.RefOnly() || r.source.Chart != "" {
		return
	}
	last := tool(r.app.SourceType(r.index))
	if r.source.Plugin != nil || last == pluginTool {
		b.outsideGit("a config management plugin")
		b.doubt("a config management plugin renders it")
	}
	if r.source.UsesRevision {
		b.doubt("the Application uses $%s, which every commit changes", revisionVariable)
	}
	var ok bool
	if r.path, ok = b.locate("", r.source.Path); !ok {
		return
	}
	f := b.resolve(r.path)
	if f.state != isDir {
		if b.record(f).state == inSubmodule {
			b.doubt("%s is in a submodule, which may name files outside itself", f.path)
		}
		return
	}
	b.override(r, f.dir, ".argocd-source.yaml")
	b.override(r, f.dir, ".argocd-source-"+r.name+".yaml")

	chosen := b.tool(&r.source, f.dir)
	switch chosen {
	case helmTool:
		b.helmSource(r, f.dir)
	case kustomizeTool:
		b.kustomizeSource(r, f.dir)
	case pluginTool:
		b.outsideGit("a config management plugin")
		b.doubt("a config management plugin renders it")
	}
	// With a tool turned off in its settings, Argo CD reads a plain directory instead.
	if chosen == directoryTool || last == directoryTool {
		b.plainSource(r, f.dir)
	}
}

// tool returns the one that the source names, or else the one that Argo CD discovers.
func (b *builder) tool(source *argo.Source, d *directory) tool {
	var named []tool
	if source.Plugin != nil {
		return pluginTool
	}
	if source.Helm != nil {
		named = append(named, helmTool)
	}
	if source.Kustomize != nil {
		named = append(named, kustomizeTool)
	}
	if source.Directory != nil {
		named = append(named, directoryTool)
	}
	if len(named) > 1 {
		b.doubt("it has options for both %s and %s", named[0], named[1])
	}
	if len(named) > 0 {
		return named[0]
	}
	b.add(inputs.Children(d.path, join(d.path, "{*Chart.yaml,[Kk]ustomization*}"), marksTool))
	entries, _ := b.list(d)
	// Of several marks, Argo CD keeps the last by name.
	for _, e := range slices.Backward(entries) {
		if (e.Kind == repo.File || e.Kind == repo.Symlink) && marksTool(e.Name) {
			if isKustomization(e.Name) {
				return kustomizeTool
			}
			return helmTool
		}
	}
	return directoryTool
}

func marksTool(name string) bool {
	return isKustomization(name) || strings.HasSuffix(name, "Chart.yaml")
}

// override is an .argocd-source file. A field that is absent or null keeps the source's value.
type override struct {
	Helm      *argo.Helm      `json:"helm"`
	Kustomize *argo.Kustomize `json:"kustomize"`
	Plugin    *argo.Plugin    `json:"plugin"`
	Directory *struct {
		Recurse *bool        `json:"recurse"`
		Include *string      `json:"include"`
		Exclude *string      `json:"exclude"`
		Jsonnet argo.Jsonnet `json:"jsonnet"`
	} `json:"directory"`

	text   mentions
	inline argo.ValueKeys
}

func parseOverride(data []byte) (*override, error) {
	o := &override{}
	err := decodeYAML(data, o)
	o.text = scan(data)
	if err == nil && o.Helm != nil {
		var raw json.RawMessage
		err = decodeYAML(data, &raw)
		o.inline = argo.InlineKeys(raw)
	}
	return o, err
}

func (b *builder) override(r *rendering, d *directory, name string) {
	f := b.optional(d, name)
	if f.state == inSubmodule {
		b.doubt("%s is in a submodule, which may name files outside itself", f.path)
	}
	if f.state != isFile {
		return
	}
	o, ok := parse(b, f, asOverride, parseOverride)
	if !ok {
		return
	}
	if o.text.revision {
		b.doubt("%s uses $%s, which every commit changes", f.path, revisionVariable)
	}
	// The readings of a $ref source go by the Application alone.
	for _, file := range (&argo.Source{Helm: o.Helm}).HelmFiles() {
		if _, lent := r.lender(file); lent && !slices.Contains(r.app.Source(r.index).HelmFiles(), file) {
			b.doubt("%s adds %q from another source", f.path, brief(file))
		}
	}
	o.apply(&r.source)
}

func (o *override) apply(s *argo.Source) {
	s.MentionsFiles = s.MentionsFiles || o.text.files
	s.InlineKeys = s.InlineKeys.With(o.inline)
	if o.Plugin != nil {
		s.Plugin = o.Plugin
	}
	if o.Helm != nil {
		s.Helm = copyOf(s.Helm)
		replace(&s.Helm.ValueFiles, o.Helm.ValueFiles)
		replace(&s.Helm.FileParameters, o.Helm.FileParameters)
	}
	if o.Kustomize != nil {
		s.Kustomize = copyOf(s.Kustomize)
		replace(&s.Kustomize.Components, o.Kustomize.Components)
		// Argo CD decodes the new list over the old, so an entry may keep its old path.
		s.Kustomize.Patches = slices.Concat(s.Kustomize.Patches, o.Kustomize.Patches)
	}
	if d := o.Directory; d != nil {
		s.Directory = copyOf(s.Directory)
		assign(&s.Directory.Recurse, d.Recurse)
		assign(&s.Directory.Include, d.Include)
		assign(&s.Directory.Exclude, d.Exclude)
		replace(&s.Directory.Jsonnet.Libs, d.Jsonnet.Libs)
		replace(&s.Directory.Jsonnet.ExtVars, d.Jsonnet.ExtVars)
		replace(&s.Directory.Jsonnet.TLAs, d.Jsonnet.TLAs)
	}
}

func copyOf[T any](p *T) *T {
	c := new(T)
	assign(c, p)
	return c
}

func assign[T any](to, from *T) {
	if from != nil {
		*to = *from
	}
}

func replace[T any](list *[]T, with []T) {
	if with != nil {
		*list = with
	}
}

// mentions says which telling words a text has.
type mentions struct {
	// files is the word Files, through which a Helm template reads any file of its chart.
	files    bool
	revision bool
	// vals is a ref+ value, which helm-secrets and helmfile fetch while they render.
	vals bool
}

func scan(data []byte) mentions {
	// Helm reads UTF-16 too, whose ASCII letters come with a zero byte each.
	data = bytes.ReplaceAll(data, []byte{0}, nil)
	return mentions{files: mentionsFiles(string(data)), revision: bytes.Contains(data, []byte(revisionVariable)), vals: bytes.Contains(data, []byte("ref+"))}
}

// mentionsFiles finds Files as a word, so not in valueFiles or readOnlyRootFilesystem.
func mentionsFiles(text string) bool {
	for {
		before, after, ok := strings.Cut(text, "Files")
		if !ok {
			return false
		}
		if (before == "" || !isWordByte(before[len(before)-1])) && (after == "" || !isWordByte(after[0])) {
			return true
		}
		text = text[len(before)+len("File"):]
	}
}

func isWordByte(c byte) bool {
	return c == '_' || '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}

func (b *builder) mentions(f found) mentions {
	m, _ := parse(b, f, asText, func(data []byte) (mentions, error) { return scan(data), nil })
	return m
}
