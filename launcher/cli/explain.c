/* wsfs explain. The report is built once, as JSON, and the text for people is printed from that. */
#include <stdio.h>
#include <string.h>

#include "launcher/cli/subcommand.h"
#include "launcher/common/output.h"
#include "launcher/plan/explanation.h"
#include "launcher/plan/hostpath.h"
#include "launcher/plan/shortcuts.h"
#include "launcher/supervisor/session.h"
#include "policy/base/path.h"
#include "policy/base/text.h"

static const char *const MOUNT_NAMES[] = {
    [MOUNT_SYSTEM] = "system",   [MOUNT_BIND] = "bind",     [MOUNT_NATIVE] = "native",
    [MOUNT_SOCKET] = "socket",   [MOUNT_DEVICE] = "device", [MOUNT_VIEW] = "view",
    [MOUNT_SYMLINK] = "symlink", [MOUNT_TEXT] = "text",     [MOUNT_TMPFS] = "tmpfs",
    [MOUNT_PROC] = "proc",       [MOUNT_DEV] = "dev",       [MOUNT_LINKS] = "tmpfs",
    [MOUNT_CACHE] = "cache",
};

static const char *const VERDICT_NAMES[] = {
    [VERDICT_HIDDEN] = "hidden",
    [VERDICT_ANCESTOR] = "passage",
    [VERDICT_PRIVATE] = "private",
    [VERDICT_FRESH] = "fresh",
    [VERDICT_RO] = "ro",
    [VERDICT_SOCKET] = "socket",
    [VERDICT_DEVICE] = "device",
    [VERDICT_HELD] = "held",
    [VERDICT_VALIDATED] = "judged",
    [VERDICT_RW] = "rw",
    [VERDICT_NATIVE] = "native",
};

static void add_rule(json_object *object, const Rule *rule, const char *reason)
{
    g_autofree char *text = rule ? rule_text(rule) : NULL;

    output_add_text(object, "rule", text);
    output_add_text(object, "origin", rule ? rule->origin : RULE_BUILT_IN);
    output_add_text(object, "reason", reason);
}

/* The link of a workspace that has not run yet is not on the host to be followed. */
static char *real_path(const Plan *plan, const char *argument)
{
    g_autofree char *written = hostpath_expand(argument, plan->home, plan->caller_dir);
    g_autofree char *real = path_resolve("/", written);
    const char *in_link = path_below(real, plan->workspace->link);

    if (!in_link)
        return g_steal_pointer(&real);
    g_autofree char *in_project = g_build_filename(plan->workspace->project, in_link, NULL);
    return path_resolve("/", in_project);
}

static json_object *add_path(json_object *array, const char *path, const Explanation *verdict)
{
    json_object *entry = output_append_object(array);

    output_add_text(entry, "path", path);
    output_add_text(entry, "verdict", VERDICT_NAMES[verdict->verdict]);
    add_rule(entry, verdict->rule, verdict->reason);
    return entry;
}

static void add_paths(json_object *array, const Plan *plan, char *const *arguments)
{
    for (; *arguments; arguments++) {
        g_autofree char *path = real_path(plan, *arguments);
        Explanation verdict = explanation_for(plan, path);

        add_path(array, path, &verdict);
    }
}

static void add_mounts(json_object *array, const GPtrArray *mounts)
{
    for (guint i = 0; i < mounts->len; i++) {
        const PlanMount *mount = mounts->pdata[i];
        json_object *entry = output_append_object(array);

        output_add_text(entry, "kind", MOUNT_NAMES[mount->kind]);
        output_add_text(entry, "target", mount->target);
        output_add_text(entry, "source", mount->kind == MOUNT_TEXT ? NULL : mount->source);
        output_add_text(entry, "reason", mount->reason);
    }
}

static void add_rules(json_object *array, const Plan *plan)
{
    const GPtrArray *rules = policy_rules(plan->policy);

    for (guint i = 0; i < rules->len; i++) {
        const Rule *rule = rules->pdata[i];

        add_rule(output_append_object(array), rule, rule->reason);
    }
}

static void add_environment(json_object *object, const Plan *plan)
{
    for (char **entry = plan->environment; *entry; entry++) {
        g_auto(GStrv) parts = g_strsplit(*entry, "=", 2);
        g_autofree char *name = text_escape(parts[0]);

        output_add_text(object, name, parts[1]);
    }
}

/* A number where that says it all. */
static void add_port(json_object *array, const char *text, guint16 port, bool is_plain)
{
    json_object_array_add(array, is_plain ? json_object_new_int(port) : output_text(text));
}

static const char *mode_name(const NetPlan *net)
{
    if (net->connected)
        return net->lan ? "lan" : "public";
    if (net->isolated)
        return net->proxy_port ? "proxy" : "none";
    return "host";
}

static void add_network(json_object *object, const NetPlan *net)
{
    output_add_text(object, "mode", mode_name(net));
    json_object *hosts = output_add(object, "hosts", json_object_new_array());
    for (guint i = 0; i < net->hosts->len; i++)
        json_object_array_add(hosts, output_text(((const Rule *)net->hosts->pdata[i])->value));

    json_object *forwarded = output_add(object, "forward", json_object_new_array());
    for (guint i = 0; i < net->forwarded->len; i++) {
        const Host *target = &g_array_index(net->forwarded, Host, i);
        g_autofree char *text = host_text(target);

        add_port(forwarded, text, target->port, host_is_loopback(target));
    }

    json_object *published = output_add(object, "publish", json_object_new_array());
    for (guint i = 0; i < net->published->len; i++) {
        PortPair ports = g_array_index(net->published, PortPair, i);
        g_autofree char *text = g_strdup_printf("%u:%u", ports.host, ports.inside);

        add_port(published, text, ports.host, ports.host == ports.inside);
    }
}

static void add_plan(json_object *report, const Plan *plan)
{
    output_add_text(report, "project", plan->workspace->project);
    output_add_text(report, "link", plan->workspace->link);
    output_add_text(report, "directory", plan->cwd);
    output_add_text(report, "private_home", plan->private_home);
    output_add_text(report, "git_dir", plan->git ? plan->git->git_dir : NULL);
    output_add_text(report, "profile", plan->profile);
    output_add(report, "nested", json_object_new_boolean(plan->nested));
    g_autoptr(GPtrArray) shortcuts = shortcuts_list(plan);
    json_object *mounts = output_add(report, "mounts", json_object_new_array());
    add_mounts(mounts, plan->mounts);
    add_mounts(mounts, shortcuts);
    add_rules(output_add(report, "rules", json_object_new_array()), plan);
    add_environment(output_add(report, "environment", json_object_new_object()), plan);
    add_network(output_add(report, "network", json_object_new_object()), &plan->net);
}

static json_object *report_new(const Plan *plan, char *const *arguments)
{
    json_object *report = output_report();

    output_add_text(report, "workspace", plan->workspace->name);
    if (*arguments)
        add_paths(output_add(report, "paths", json_object_new_array()), plan, arguments);
    else
        add_plan(report, plan);
    json_object *warnings = output_add(report, "warnings", json_object_new_array());
    for (guint i = 0; i < plan->warnings->len; i++)
        json_object_array_add(warnings, output_text(plan->warnings->pdata[i]));
    return report;
}

static const char *field(json_object *object, const char *key)
{
    return json_object_get_string(json_object_object_get(object, key));
}

static void print_rule(json_object *entry)
{
    const char *rule = field(entry, "rule");
    const char *reason = field(entry, "reason");

    if (rule)
        printf("  %s  (%s%s%s)\n", rule, field(entry, "origin"), reason ? ": " : "", reason ?: "");
    else
        printf("  %s  (%s)\n", reason, field(entry, "origin"));
}

static void print_path(json_object *entry)
{
    printf("%s: %s\n", field(entry, "path"), field(entry, "verdict"));
    print_rule(entry);
}

static void print_mount(json_object *entry)
{
    const char *source = field(entry, "source");
    const char *target = field(entry, "target");

    printf("  %-8s%s", field(entry, "kind"), target);
    if (source && strcmp(source, target) != 0)
        printf(" = %s", source);
    printf("  (%s)\n", field(entry, "reason"));
}

static void print_item(json_object *item)
{
    printf("  %s\n", json_object_get_string(item));
}

static void print_list(json_object *object, const char *key, const char *title,
                       void (*print)(json_object *))
{
    json_object *array = json_object_object_get(object, key);

    if (title && json_object_array_length(array) > 0)
        printf("\n%s:\n", title);
    for (size_t i = 0; i < json_object_array_length(array); i++)
        print(json_object_array_get_idx(array, i));
}

static void print_plan(json_object *report)
{
    static const char *const facts[] = {"workspace",    "project", "link",    "directory",
                                        "private_home", "git_dir", "profile", "nested"};
    json_object *network = json_object_object_get(report, "network");

    for (size_t i = 0; i < G_N_ELEMENTS(facts); i++) {
        g_autofree char *label = g_strdelimit(g_strdup(facts[i]), "_", ' ');

        printf("%-14s%s\n", label, field(report, facts[i]) ?: "none");
    }
    print_list(report, "mounts", "Mounts", print_mount);
    print_list(report, "rules", "Rules, weakest first", print_rule);
    puts("\nEnvironment:");
    json_object_object_foreach(json_object_object_get(report, "environment"), name, value)
        printf("  %s=%s\n", name, json_object_get_string(value));
    printf("\nNetwork: %s\n", field(network, "mode"));
    print_list(network, "hosts", "Allowed hosts", print_item);
    print_list(network, "forward", "Forwarded ports", print_item);
    print_list(network, "publish", "Published ports", print_item);
}

static int run_explain(const Options *options, GError **error)
{
    g_autoptr(Plan) plan = session_plan(&options->request, PLAN_EXPLAIN, NULL, error);

    if (!plan)
        return -1;
    explanation_warn_of_tracked(plan);

    json_object *report = report_new(plan, options->arguments);
    if (options->json) {
        output_print(report);
        return 0;
    }
    if (*options->arguments)
        print_list(report, "paths", NULL, print_path);
    else
        print_plan(report);
    json_object_put(report);
    fflush(stdout);
    plan_warn(plan);
    return 0;
}

/* The option that lets the sandbox do more there, whether or not the host has such a file. */
static char *remedy_for(const Plan *plan, const char *path, const Explanation *verdict)
{
    bool is_hidden = verdict->verdict == VERDICT_HIDDEN;
    bool is_read_only = verdict->verdict == VERDICT_RO;
    const Rule *rule = verdict->rule;

    if (verdict->verdict == VERDICT_PRIVATE ||
        (is_hidden && (rule->verb == RULE_HIDE || rule == &GUARDS[GUARD_NOT_GRANTED])))
        return text_option("ro", path);
    return (is_hidden || is_read_only) && rule && rule != &GUARDS[GUARD_NOT_GRANTED]
               ? policy_remedy(plan->policy, rule, path)
               : NULL;
}

/* The plan and its warnings tell of the host's files, so a sandbox gets neither. */
static int answer_explain(const Asker *asker, const Request *request, const Options *options,
                          GError **error)
{
    const Plan *plan = asker->plan;

    if (!*options->arguments) {
        text_fail(error, "explain: inside a sandbox, name a path; the whole plan is for the host");
        return -1;
    }
    json_object *report = output_report();
    output_add_text(report, "workspace", plan->workspace->name);
    json_object *paths = output_add(report, "paths", json_object_new_array());
    output_add(report, "warnings", json_object_new_array());
    for (char **argument = options->arguments; *argument; argument++) {
        g_autofree char *written = hostpath_expand(*argument, plan->home, request->directory);
        g_autofree char *path = NULL;
        Explanation verdict = explanation_for_sandbox(plan, written, &path);
        g_autofree char *remedy = remedy_for(plan, path, &verdict);
        g_autofree char *advice = remedy ? output_advice(plan->workspace, remedy) : NULL;
        json_object *entry = add_path(paths, path, &verdict);

        output_add_text(entry, "remedy", remedy);
        if (!options->json)
            print_path(entry);
        if (!options->json && advice)
            output_line("  %s", advice);
    }
    if (options->json)
        output_print(report);
    else
        json_object_put(report);
    return 0;
}

const Subcommand cmd_explain = {
    .spec.name = "explain",
    .spec.arguments = "[PATH...]",
    .spec.summary = "Show the rule that decides on a path, or a run's whole plan",
    .spec.details = "A path need not exist. The plan has the values of variables, so read it\n"
                    "before you share it.",
    .spec.takes = TAKES_WORKSPACE | TAKES_POLICY | TAKES_PROFILE | TAKES_JSON | TAKES_MANY,
    .spec.verbs = VERBS_OF_RUN,
    .run = run_explain,
    .answer = answer_explain,
};
