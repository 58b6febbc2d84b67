package docs

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/folio/folio/"

// linked returns every package that a program gets by importing the given one.
func linked(t *testing.T, pkg string) []string {
	out, err := exec.Command("go", "list", "-f", `{{join .Deps " "}}`, module+pkg).Output()
	require.NoError(t, err)
	return strings.Fields(string(out))
}

func TestTheCoreLinksNoDriverAndNoSDK(t *testing.T) {
	for _, pkg := range []string{"saga", "steps", "stores/bunstore", "steps/aster", "steps/econnect", "steps/hacienda", "saga/console"} {
		for _, dep := range linked(t, pkg) {
			assert.NotRegexp(t, `otel/sdk|modernc|mattn|jackc|go-sql-driver|bun/driver|testify|^testing$|etree|pkcs12`, dep, pkg)
		}
	}
}

func TestImportsRunOneWay(t *testing.T) {
	const engine = "keys|telemetry|saga|saga/driver|saga/internal/.*"
	const documents = engine + "|keys/costarica|steps|steps/internal/.*|steps/httpapi"
	for pkg, allowed := range map[string]string{
		"keys": "", "telemetry": "", "steps/providertest": "",
		"saga": engine, "saga/console": engine, "saga/sagatest": engine + "|stores/memory|stores/storetest/faulty|stores/internal/.*",
		"steps":       engine + "|steps/internal/.*",
		"steps/aster": documents, "steps/econnect": documents, "steps/hacienda": documents,
		"stores/bunstore": engine + "|stores/internal/.*", "stores/memory": engine + "|stores/internal/.*",
	} {
		for _, dep := range linked(t, pkg) {
			if ours, ok := strings.CutPrefix(dep, module); ok {
				assert.Regexp(t, "^("+allowed+")$", ours, "%s imports it", pkg)
			}
			if pkg == "saga" {
				assert.NotEqual(t, "database/sql", dep)
			}
		}
	}
}
