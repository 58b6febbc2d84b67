package saga

import (
	"context"
	"fmt"
	"strings"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga/driver"
)

const (
	maxName     = 128     // bytes in the name of a saga, step, table, signal or tenant
	maxResult   = 4 << 20 // bytes in a run's result, a keyed step's result, a signal or a record
	maxSteps    = 200_000 // in one run
	maxNesting  = 16      // of fan-outs and of children
	maxCrashes  = 20      // of one run's process without progress
	maxLabels   = 16
	maxEntry    = 1 << 20
	maxWatchers = 1000 // steps woken by one record; any more poll

	// separator joins the parts of a stored name. No part can contain it.
	separator = "\x1f"
)

type tenantContext struct{}

// WithTenant returns a context in which every call of this package concerns
// that tenant. Tenants share nothing: not runs, keys, sequences or records.
// The default tenant is "".
func WithTenant(ctx context.Context, tenant string) context.Context {
	return context.WithValue(ctx, tenantContext{}, tenant)
}

// TenantFrom returns the tenant of a context. In a step, that is the run's.
func TenantFrom(ctx context.Context) string {
	tenant, _ := ctx.Value(tenantContext{}).(string)
	return tenant
}

func tenantOf(ctx context.Context) (string, error) {
	tenant := TenantFrom(ctx)
	return tenant, driver.CheckText("tenant", tenant, maxName)
}

func refOf(ctx context.Context, saga string, key keys.Key) (Ref, error) {
	tenant, err := tenantOf(ctx)
	if err != nil {
		return Ref{}, err
	}
	if err := checkName("saga", saga); err != nil {
		return Ref{}, err
	}
	if err := key.Err(); err != nil {
		return Ref{}, fmt.Errorf("saga %s: %w", saga, err)
	}
	return Ref{Tenant: tenant, Saga: saga, Key: key.String()}, nil
}

func checkName(what, name string) error {
	if strings.TrimSpace(name) == "" {
		return fmt.Errorf("saga: a %s has no name", what)
	}
	return driver.CheckText(what+" name", name, maxName)
}

func checkResult(what string, data []byte) error {
	if len(data) > maxResult {
		return fmt.Errorf("%s is %w: %d bytes, and the limit is %d MiB", what, ErrTooLarge, len(data), maxResult>>20)
	}
	return nil
}
