"""A model of MindSpore and NumPy that says only what they do to shapes and dtypes. fgc's replay follows these files as
it does the user's. Python never runs them.

A function here gives an unknown result as soon as it branches or loops on something unknown, and so does whatever is
left out. So leaving out is always safe, while what is put in must be right. tests/release/model_test.py holds it to
MindSpore. The rules are:

- Users see only the names in a module's `__all__`, and those that its `__getattr__` gives.
- Parameters have MindSpore's own order. A function stops listing them before the first that it does not understand,
  and a call with that argument is then unknown. `*ignored` is only for arguments that cannot change a type.
- One function stands for another only if both have the same parameters and give the same types.
- A keyword that is not listed is only a suspicion, unless it is another spelling of a `Strict` parameter.
- `fail` is for what fails in every release. What rests on a name's absence, or on one release, is a `suspect`.
- Whatever MindSpore may call or change, and the model does not, is given to `hand_over`."""
