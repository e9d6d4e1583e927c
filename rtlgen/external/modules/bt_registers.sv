// The AXI4-Lite control and status registers, the cycle counters and the interrupt.
//
// The answer is SLVERR, and nothing changes, for an unknown address, for a write to a read-only
// register, and for a write to BASE or SIZE or a second START during a run.
module bt_registers
  import bt_dma_pkg::*;
#(
  parameter logic [31:0] CoreId = 0
) (
  input  logic        clk_i,
  input  logic        rst_i,
  output logic        start_o,
  output logic        abort_o,
  output logic [31:0] base_o,
  output logic [31:0] size_o,
  output logic        irq_o,
  input  logic        busy_i,
  input  logic        done_i,
  input  logic        stalled_i,
  input  error_e      error_i,
  input  logic [31:0] passes_i,
  input  logic        awvalid_i,
  output logic        awready_o,
  input  logic [5:0]  awaddr_i,
  input  logic        wvalid_i,
  output logic        wready_o,
  input  logic [31:0] wdata_i,
  input  logic [3:0]  wstrb_i,
  output logic        bvalid_o,
  input  logic        bready_i,
  output logic [1:0]  bresp_o,
  input  logic        arvalid_i,
  output logic        arready_o,
  input  logic [5:0]  araddr_i,
  output logic        rvalid_o,
  input  logic        rready_i,
  output logic [31:0] rdata_o,
  output logic [1:0]  rresp_o
);
  localparam logic [1:0] Okay = 2'b00, SlaveError = 2'b10;

  logic unused_addresses;
  assign unused_addresses = ^{awaddr_i[1:0], araddr_i[1:0]};

  logic [31:0] cycles_q, stalls_q, written;
  logic [5:0]  write_address;
  logic        done_q, enabled_q, stalled_q, writes_q, running, refused;

  assign awready_o     = writes_q;
  assign wready_o      = writes_q;
  assign arready_o     = !rvalid_o;
  assign write_address = {awaddr_i[5:2], 2'b00};
  assign written       = {{8{wstrb_i[3]}}, {8{wstrb_i[2]}}, {8{wstrb_i[1]}}, {8{wstrb_i[0]}}};
  assign running       = busy_i || start_o;

  always_comb begin
    case (write_address)
      ControlRegister:                         refused = running && wstrb_i[0] && wdata_i[0];
      StatusRegister, InterruptEnableRegister: refused = 1'b0;
      BaseRegister, SizeRegister:              refused = running;
      default:                                 refused = 1'b1;
    endcase
  end

  always_ff @(posedge clk_i) begin
    writes_q  <= awvalid_i && wvalid_i && !writes_q && !bvalid_o;
    bvalid_o  <= writes_q || (bvalid_o && !bready_i);
    stalled_q <= stalled_i;
    irq_o     <= done_q && enabled_q;
    {start_o, abort_o} <= '0;

    if (writes_q) bresp_o <= refused ? SlaveError : Okay;
    if (writes_q && !refused) begin
      case (write_address)
        ControlRegister:         if (wstrb_i[0]) {abort_o, start_o} <= wdata_i[1:0];
        StatusRegister:          if (wstrb_i[0] && wdata_i[1]) done_q <= 1'b0;
        InterruptEnableRegister: if (wstrb_i[0]) enabled_q <= wdata_i[0];
        BaseRegister:            base_o <= (base_o & ~written) | (wdata_i & written);
        default:                 size_o <= (size_o & ~written) | (wdata_i & written);
      endcase
    end

    if (busy_i) begin
      cycles_q <= cycles_q + 1'b1;
      stalls_q <= stalls_q + 32'(stalled_q);
    end
    if (done_i) done_q <= 1'b1;
    if (start_o) {cycles_q, stalls_q, done_q, irq_o} <= '0;
    if (rst_i) begin
      {writes_q, bvalid_o, start_o, abort_o, done_q, enabled_q, irq_o} <= '0;
      {base_o, size_o, cycles_q, stalls_q} <= '0;
    end
  end

  always_ff @(posedge clk_i) begin
    rvalid_o <= !rst_i && (rvalid_o ? !rready_i : arvalid_i);
    if (!rvalid_o) begin
      rresp_o <= Okay;
      rdata_o <= '0;
      case ({araddr_i[5:2], 2'b00})
        MagicRegister:           rdata_o <= CoreMagic;
        FormatRegister:          rdata_o <= ImageFormat;
        CoreRegister:            rdata_o <= CoreId;
        ControlRegister:         ;
        StatusRegister:          rdata_o <= 32'({error_i, 6'b0, done_q && !start_o, running});
        InterruptEnableRegister: rdata_o <= 32'(enabled_q);
        BaseRegister:            rdata_o <= base_o;
        SizeRegister:            rdata_o <= size_o;
        CyclesRegister:          rdata_o <= cycles_q;
        StallsRegister:          rdata_o <= stalls_q;
        PassesRegister:          rdata_o <= passes_i;
        default:                 rresp_o <= SlaveError;
      endcase
    end
  end
endmodule
