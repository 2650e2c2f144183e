/* Calls a function that has the convention of Windows, from one that has ours.
 */

typedef __attribute__((ms_abi)) int Function(void *, void *, void *);

int call_win64(Function *function, void *a, void *b, void *c) {
  return function(a, b, c);
}
