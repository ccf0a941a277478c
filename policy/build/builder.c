#include "policy/build/builder.h"

#include "policy/base/text.h"

void *builder_keep(const Builder *builder, void *block)
{
    g_ptr_array_add(builder->policy->memory, block);
    return block;
}

/* Puts a new entry after those of its own rank. */
static int compare_ranks(const void *added, const void *present)
{
    return ((const Entry *)added)->rank >= ((const Entry *)present)->rank ? 1 : -1;
}

Entry *builder_add_entry(Builder *builder, const char *path, Entry entry)
{
    RuleNode *node = table_node(builder->table, path);
    Entry *kept = builder_keep(builder, g_memdup2(&entry, sizeof entry));

    node->entries = g_slist_insert_sorted(node->entries, kept, compare_ranks);
    return kept;
}

Rule *builder_add_rule(const Builder *builder, RuleVerb verb, const char *value, const char *reason)
{
    Rule rule = {verb, builder_keep(builder, g_strdup(value)), RULE_BUILT_IN, reason,
                 .source = RULE_FROM_WSFS};

    return builder_keep(builder, g_memdup2(&rule, sizeof rule));
}

void builder_keep_private(Builder *builder, const char *path, const Rule *rule)
{
    const PolicySpec *spec = builder->spec;
    const char *in_home = path_below(path, spec->home);

    if (spec->private_home && in_home && *in_home && !path_below(path, spec->workspace))
        builder_add_entry(builder, path, (Entry){rule, 0, EFFECT_PRIVATE, .firm = true});
}

static void pin_upwards(RuleNode *node, const Entry *entry)
{
    for (; node && !node->pin; node = node->parent)
        node->pin = entry;
}

void builder_pin(Builder *builder, const PathTrace *trace, const Entry *entry)
{
    if (trace->unreadable)
        builder->unreadable = builder_keep(builder, g_strdup(trace->unreadable));
    pin_upwards(table_node(builder->table, trace->real), entry);
    for (unsigned i = 0; i < trace->links->len; i++) {
        RuleNode *link = table_node(builder->table, trace->links->pdata[i]);

        link->frozen = entry;
        pin_upwards(link, entry);
    }
}

void builder_open_way(Builder *builder, const char *path, bool listed)
{
    RuleNode *node = table_node(builder->table, "/");
    Name name;

    while (name_next(&path, &name)) {
        g_autofree char *way = g_strndup(name.text, name.length);
        RuleNode *child = table_child(node, name);

        if (!node->ways)
            node->ways = g_ptr_array_new_with_free_func(g_free);
        if (listed && !child->listed)
            g_ptr_array_add(node->ways, g_steal_pointer(&way));
        child->listed |= listed;
        node = child;
    }
}

static char *about_rule(const Rule *rule, const char *message)
{
    g_autofree char *text = rule_text(rule);

    return g_strdup_printf("%s: %s: %s", rule->origin, text, message);
}

void builder_warn(Builder *builder, const Rule *rule, const char *format, ...)
{
    va_list args;

    if (rule->source != RULE_FROM_USER)
        return;
    va_start(args, format);
    char *message = g_strdup_vprintf(format, args);
    va_end(args);
    g_ptr_array_add(builder->policy->warnings, about_rule(rule, message));
    g_hash_table_insert(builder->policy->rule_warnings, (void *)rule, message);
}

bool builder_fail(GError **error, const Rule *rule, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_autofree char *message = g_strdup_vprintf(format, args);
    va_end(args);
    g_autofree char *whole = about_rule(rule, message);
    return text_fail(error, "%s", whole);
}
