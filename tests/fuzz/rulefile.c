/* Any bytes are either rules that pass their own checks, or one error that names the file. */
#include <stdint.h>
#include <string.h>

#include "policy/rules/rule.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GBytes) content = g_bytes_new_static(data, size);
    g_autoptr(GPtrArray) rules = g_ptr_array_new_with_free_func((GDestroyNotify)rule_free);
    g_autoptr(GError) error = NULL;

    if (rule_file_parse("NAME", content, rules, &error))
        g_assert_null(error);
    else
        g_assert(strstr(error->message, "NAME:") && !strchr(error->message, '\n'));

    for (unsigned i = 0; i < rules->len; i++) {
        const Rule *rule = rules->pdata[i];
        Rule *again = rule_new(rule->verb, rule->value, rule->origin, NULL);

        g_assert(again && rule->verb != RULE_GUARD);
        rule_free(again);
    }
    return 0;
}
