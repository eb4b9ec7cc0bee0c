//! Finds out what a code object that has no source file of its own was made from.
//!
//! Such code has a name like `__init__` and a file like `<string>`, which tell its author nothing.
//! The objects around it know more: its class, its function, and its globals.

use std::hash::{BuildHasher, Hash, Hasher};

use rustc_hash::{FxBuildHasher, FxHasher};
use sampler_walker::memory::Memory;
use sampler_walker::python::{Code, CodeContext};

use super::code::CodeObject;
use super::objects::{Object, Objects, flag};

/// Of tuples and functions among the constants.
const MOST_NESTING: u32 = 4;

/// Improves `code`, which was made from `record`, if it was generated. Says whether it read from the process.
pub fn identify(code: &mut CodeObject, record: &Code, objects: &mut Objects<'_, impl Memory>) -> bool {
    let (address, globals) = (Object(record.address), Object(record.context.globals));
    let is_cell = code.file.contains("/ipykernel_") || code.file.starts_with("<ipython-input-");
    if is_cell {
        // The name of the file is a hash of the cell's text, and two kernels use the same numbers.
        code.body_digest = code.file.rsplit('/').next().map(|name| FxBuildHasher.hash_one(name));
        if let Some(number) = execution_count(objects, globals, &code.file) {
            code.file = format!("<cell In[{number}]>");
        }
        // Each statement of a cell is compiled by itself.
        code.is_whole_cell = code.name == "<module>";
        return true;
    }
    if code.file.starts_with("<frozen ") || (code.file.starts_with('/') && code.file.ends_with(".py")) {
        return false;
    }
    identify_template(code, objects, globals);
    let name = code.file.starts_with('<').then(|| method_name(objects, code, address, &record.context)).flatten();
    let mut hasher = FxHasher::default();
    let digest = hash_code(objects, address, MOST_NESTING, &mut hasher).map(|()| hasher.finish());
    objects.forget();
    code.body_digest = digest.filter(|_| is_still_there(objects, code, address) == Some(true));
    if let Some(name) = name {
        code.name = name;
    }
    true
}

/// Code from `eval` is often freed before the recorder looks at it.
fn is_still_there(objects: &mut Objects<'_, impl Memory>, code: &CodeObject, address: Object) -> Option<bool> {
    let layout = &objects.runtime.layout;
    let (name, table) =
        (objects.pointer(address, layout.code_name)?, objects.pointer(address, layout.code_line_table)?);
    // The allocator leaves a pointer or zero in the first word of a free block. With the GIL that
    // word was the reference count, and without it the count is elsewhere.
    let is_alive = objects.runtime.release.free_threaded || (1..1 << 20).contains(&objects.field(address, 0u8)?);
    Some(is_alive && objects.string(name)? == code.name && objects.bytes(table)?.starts_with(code.line_table()))
}

/// The number that IPython shows beside the cell that it compiled under the name `file`.
fn execution_count(objects: &mut Objects<'_, impl Memory>, globals: Object, file: &str) -> Option<u64> {
    let method = objects.get(globals, "get_ipython").filter(|&method| objects.is_a(method, "method"))?;
    let shell = objects.pointer(method, objects.runtime.objects.method_self)?;
    let compiler = objects.attribute(shell, "compile")?;
    let counts = objects.attribute(compiler, "_filename_map")?;
    let count = objects.get(counts, file)?;
    objects.magnitude(count)
}

/// Jinja compiles Python source under the template's path. `debug_info` ties the lines of the two
/// together, as in `1=12&3=15`, where the template's comes first.
fn identify_template(code: &mut CodeObject, objects: &mut Objects<'_, impl Memory>, globals: Object) -> Option<()> {
    let globals = objects.items(globals)?;
    objects.find(&globals, "__jinja_template__")?;
    let mut string = |name| objects.find(&globals, name).and_then(|value| objects.string(value));
    let parse = |pair: &str| pair.split_once('=').and_then(|(left, right)| left.parse().ok().zip(right.parse().ok()));
    code.template_lines = Some(string("debug_info").unwrap_or_default().split('&').map_while(parse).collect());
    // A loader that reads no files gives the template a name, but no path.
    if code.file == "<template>" {
        code.file = format!("<template {:.256}>", string("name")?);
    }
    Some(())
}

/// `Point.__init__`, for a method that was generated for the class `Point`.
fn method_name(
    objects: &mut Objects<'_, impl Memory>,
    code: &CodeObject,
    address: Object,
    context: &CodeContext,
) -> Option<String> {
    let (factory, name) = code.name.rsplit_once('.').unwrap_or(("", &code.name));
    // Any other name was chosen by someone. The code of a closure may also serve many classes.
    if !matches!(factory, "" | "__create_fn__.<locals>") || name == "<module>" {
        return None;
    }
    let function = Some(Object(context.function)).filter(|_| objects.runtime.layout.code_bytecode != 0);
    let by_function = function.filter(|&function| runs(objects, function, address)).and_then(|function| {
        let name = objects.pointer(function, objects.runtime.objects.function_qualified_name)?;
        objects.string(name).filter(|name| name.contains('.') && *name != code.name)
    });
    by_function.or_else(|| {
        let argument = objects.expect(Object(context.argument), flag::TYPE);
        let mut classes = argument.into_iter().chain([Object(context.argument_type)]);
        classes.find_map(|class| name_in_class(objects, class, name, address))
    })
}

fn runs(objects: &mut Objects<'_, impl Memory>, function: Object, code: Object) -> bool {
    objects.is_a(function, "function") && objects.pointer(function, objects.runtime.objects.function_code) == Some(code)
}

/// Looks for the method in `class` and its bases. A frame does not know its function before 3.11,
/// and a dataclass's `__repr__` is wrapped in another that takes its name.
fn name_in_class(objects: &mut Objects<'_, impl Memory>, class: Object, name: &str, code: Object) -> Option<String> {
    let at = &objects.runtime.objects;
    // A named tuple's constructor is a lambda.
    let name = if name == "<lambda>" { "__new__" } else { name };
    objects.expect(class, flag::TYPE)?;
    let bases = objects.pointer(class, at.type_mro)?;
    let mut owners = Vec::new();
    for base in objects.tuple(bases)? {
        if objects.type_flags(base)? & flag::HEAP_TYPE != 0
            && let Some(method) = objects.pointer(base, at.type_dict).and_then(|dict| objects.get(dict, name))
        {
            let wrapped = if objects.is_a(method, "staticmethod") {
                objects.pointer(method, at.header_bytes)
            } else {
                objects.attribute(method, "__wrapped__")
            };
            owners.extend([method].into_iter().chain(wrapped).map(|function| (base, function)));
        }
    }
    let (owner, _) = owners.into_iter().find(|&(_, function)| runs(objects, function, code))?;
    let owner = objects.pointer(owner, at.type_qualified_name)?;
    Some(format!("{}.{name}", objects.string(owner)?))
}

/// Hashes what the code does: its instructions as they were compiled, its names and its constants.
fn hash_code(objects: &mut Objects<'_, impl Memory>, code: Object, depth: u32, hasher: &mut FxHasher) -> Option<()> {
    let (layout, at) = (&objects.runtime.layout, &objects.runtime.objects);
    if layout.code_bytecode == 0 {
        let bytecode = objects.pointer(code, at.code_bytecode_object)?;
        objects.bytes(bytecode)?.hash(hasher);
    } else {
        let words = objects.field(code, layout.object_size)?;
        let bytecode = objects.raw(code, layout.code_bytecode, words.saturating_mul(2))?;
        hash_instructions(&bytecode, objects.runtime.opcodes, hasher);
    }
    [layout.code_names, layout.code_constants].into_iter().try_for_each(|offset| {
        let tuple = objects.pointer(code, offset).and_then(|tuple| objects.expect(tuple, flag::TUPLE))?;
        hash_constant(objects, tuple, depth, hasher)
    })
}

/// From 3.11 the interpreter rewrites instructions as they run, and keeps caches between them.
fn hash_instructions(bytecode: &[u8], opcodes: &[u8], hasher: &mut FxHasher) {
    let mut words = bytecode.as_chunks().0.iter();
    while let Some(&[opcode, argument]) = words.next()
        && let Some(&[base @ 1..=u8::MAX, cache_words]) = opcodes.as_chunks().0.get(usize::from(opcode))
    {
        (base, argument).hash(hasher);
        words.by_ref().take(cache_words.into()).for_each(drop);
    }
}

fn hash_constant(
    objects: &mut Objects<'_, impl Memory>,
    value: Object,
    depth: u32,
    hasher: &mut FxHasher,
) -> Option<()> {
    let class = objects.type_of(value)?;
    let kind = objects.type_flags(class)? & (flag::INT | flag::STRING | flag::BYTES | flag::TUPLE);
    match (kind, depth.checked_sub(1)) {
        (flag::INT, _) => objects.magnitude(value)?.hash(hasher),
        (flag::STRING, _) => objects.string(value)?.hash(hasher),
        (flag::BYTES, _) => objects.bytes(value)?.hash(hasher),
        (flag::TUPLE, Some(depth)) => {
            objects.tuple(value)?.into_iter().try_for_each(|item| hash_constant(objects, item, depth, hasher))?;
        }
        _ if objects.is_a(value, "float") => objects.field(value, objects.runtime.objects.header_bytes)?.hash(hasher),
        (_, Some(_)) if objects.is_a(value, "code") => hash_code(objects, value, depth - 1, hasher)?,
        _ => {}
    }
    kind.hash(hasher);
    Some(())
}
