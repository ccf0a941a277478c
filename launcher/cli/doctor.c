/* wsfs doctor: what this machine offers wsfs, and how to mend what it lacks. */
#include <stdio.h>

#include "launcher/cli/subcommand.h"
#include "launcher/common/output.h"
#include "launcher/doctor/probes.h"
#include "policy/base/text.h"

static const char *const verdict_names[] = {
    [PROBE_OK] = "ok", [PROBE_WARNING] = "warning", [PROBE_FAILED] = "failed"};

static void print_finding(const char *name, const Finding *finding)
{
    g_autofree char *detail = text_escape(finding->detail);

    printf("%-8s %-16s %s\n", verdict_names[finding->verdict], name, detail);
    if (finding->fix)
        printf("%-25s fix: %s\n", "", finding->fix);
}

static json_object *finding_json(const char *name, const Finding *finding)
{
    json_object *object = json_object_new_object();

    output_add_text(object, "name", name);
    output_add_text(object, "status", verdict_names[finding->verdict]);
    output_add_text(object, "detail", finding->detail);
    output_add_text(object, "fix", finding->fix);
    return object;
}

static int run_doctor(const Options *options, G_GNUC_UNUSED GError **error)
{
    bool usable = true;
    json_object *checks = options->json ? json_object_new_array() : NULL;
    for (const Probe *probe = probes; probe->name; probe++) {
        Finding finding = probe->run();

        usable = usable && finding.verdict != PROBE_FAILED;
        if (checks)
            json_object_array_add(checks, finding_json(probe->name, &finding));
        else
            print_finding(probe->name, &finding);
        g_free(finding.detail);
    }
    if (checks) {
        json_object *report = output_report();

        output_add(report, "usable", json_object_new_boolean(usable));
        output_add(report, "checks", checks);
        output_print(report);
    }
    return usable ? 0 : 1;
}

const Subcommand cmd_doctor = {
    .spec.name = "doctor",
    .spec.summary = "Test this machine for what wsfs needs, and say what to fix",
    .spec.takes = TAKES_JSON,
    .run = run_doctor,
};
